"""Processes that a test starts, and whether they have ended."""

import subprocess
from contextlib import contextmanager

import psutil

from course_utils.system.processes import Family


@contextmanager
def running(command, log, **options):
    """Yield the process, whose output goes to the file `log`. Afterwards kill it and all that it started."""
    with log.open("wb") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)
    family = Family()
    family.adopt(process.pid)
    try:
        yield process
    finally:
        family.kill()
        process.wait()


def is_alive(pid):
    """A zombie has ended. When an orphaned one leaves the table of processes is up to the machine's init."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_gone(pid_file):
    """The file lists at least one process, and all that it lists have ended."""
    pids = [int(word) for word in pid_file.read_text(encoding="utf-8").split()]
    assert pids, "no process signed in"
    alive = [pid for pid in pids if is_alive(pid)]
    assert not alive, f"still running: {alive}"
