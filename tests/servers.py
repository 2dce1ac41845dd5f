"""A server that a test starts, and that ends with the test."""

import subprocess
from contextlib import contextmanager

import psutil


@contextmanager
def running(command, log, **options):
    """Yield the process, whose output goes to the file `log`. Afterwards kill it and all that it started."""
    with log.open("wb") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        for member in family:
            member.kill()
        psutil.wait_procs(family, timeout=10)
