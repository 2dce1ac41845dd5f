"""`launch` with real processes. Scripts import torch only where the test needs it, since that is most of the time."""

import ipaddress
import json
import subprocess
import sys

import pytest
import torch
from torch import nn

from course_utils.chapters.ch14 import WorkerError, _first_failure, launch
from course_utils.chapters.ch14_files import SCRIPTS
from course_utils.training import TensorBatches, run_epoch
from tests.support.limits import with_growing_limit
from tests.support.processes import is_alive

PLAIN = """import os, subprocess, sys, time
from pathlib import Path
rank = int(os.environ["RANK"])
Path(f"{os.getpid()}.pid").touch()
Path(f"{os.getppid()}.pid").touch()
"""
JOINED = f"""{PLAIN}import torch
import torch.distributed as dist
dist.init_process_group("gloo")
"""
CHILD = """child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(300)"])
Path(f"{child.pid}.pid").touch()
"""


@pytest.fixture
def folder(tmp_path):
    """A folder with an awkward name. Every process that signed in there must be gone after the test."""
    folder = tmp_path / "我的 课程"
    yield folder
    pids = [int(path.stem) for path in folder.glob("*.pid")]
    assert len(pids) >= 3
    assert not [pid for pid in pids if is_alive(pid)]


def weights_from_one_process(x, y):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for epoch in range(3):
        order = torch.randperm(len(x), generator=torch.Generator().manual_seed(epoch))
        run_epoch(model, TensorBatches(x[order], y[order], 64), nn.CrossEntropyLoss(), optimizer)
    return model.state_dict()


def test_the_chapters_script_on_two_nodes_matches_one_process_and_uses_only_loopback(folder, capfd):
    report = """
import json, psutil
print("节点", os.environ["GROUP_RANK"], os.environ["LOCAL_RANK"], sys.argv[1:])
connections = getattr(psutil.Process, "net_connections", None) or psutil.Process.connections  # before psutil 6
sockets = connections(psutil.Process()) + connections(psutil.Process().parent())
Path(f"{rank}.json").write_text(json.dumps([end.ip for each in sockets for end in (each.laddr, each.raddr) if end]))
"""
    torch.manual_seed(1)
    x, y = torch.rand(256, 64), torch.randint(10, (256,))
    folder.mkdir()
    torch.save((x, y), folder / "digits.pt")
    training, barrier, end = (SCRIPTS / "train_ddp.py").read_text(encoding="utf-8").partition("dist.barrier()")
    launch(PLAIN + training + report + barrier + end, folder, "--flag", "a b", workers=1, nodes=2)

    saved = torch.load(folder / "ddp_gloo" / "weights.pt")
    torch.testing.assert_close(saved, weights_from_one_process(x, y), rtol=0, atol=1e-5)
    lines = "[rank {0}] 12 steps of 32 examples, over gloo\n[rank {0}] 节点 {0} 0 ['--flag', 'a b']\n"
    assert capfd.readouterr() == (lines.format(0) + lines.format(1), "")
    assert len(list(folder.glob("*.pid"))) == 4
    for rank in (0, 1):
        addresses = json.loads((folder / f"{rank}.json").read_text(encoding="utf-8"))
        assert addresses
        assert all(ipaddress.ip_address(each.removeprefix("::ffff:")).is_loopback for each in addresses), addresses


def test_the_error_is_that_of_the_worker_that_failed_first_even_on_another_node(folder, capsys):
    script = f"{JOINED}print('so far')\ndef load():\n    return 1 / (1 - rank)\nload()\ndist.barrier()\n"
    with pytest.raises(WorkerError) as caught:
        launch(script, folder, workers=1, nodes=2)
    assert str(caught.value).startswith("rank 1 failed at line 11, `return 1 / (1 - rank)`: ZeroDivisionError")
    assert "Traceback" in str(caught.value.__cause__)
    assert "[rank 1] so far" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform == "win32", reason="needs sessions and signals")
def test_a_worker_that_is_killed_is_named_and_its_child_is_ended(folder):
    script = f"""{PLAIN}{CHILD}while len(list(Path().glob("*.pid"))) < 5:
    time.sleep(0.05)
if rank == 1:
    os.kill(os.getpid(), 9)
time.sleep(300)
"""
    with pytest.raises(WorkerError, match="rank 1 failed: it ended with exit code -9"):
        launch(script, folder)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems use another transport")
def test_too_many_bytes_abort_the_receiver_as_chapter_14_says(folder):
    script = f"""{JOINED}import resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
dist.broadcast(torch.ones(6, dtype=torch.float16 if rank else torch.float32), src=0)
dist.barrier()
"""
    with pytest.raises(WorkerError, match="rank 1 failed.*exit code -6") as caught:
        launch(script, folder)
    assert "gloo::EnforceNotMet" in str(caught.value.__cause__)


def test_workers_that_hang_say_where(folder):
    script = f"""{PLAIN}import signal
signal.signal(signal.SIGTERM, lambda *_: Path("asked to stop").touch())
while rank == 0: pass
time.sleep(300)
"""

    def attempt(seconds):
        places = "rank 0 was at line 8, `while.*rank 1 was at line 9, `time"
        with pytest.raises(WorkerError, match=f"after {seconds} seconds.*{places}"):
            launch(script, folder, timeout=seconds)

    with_growing_limit(8, attempt)
    assert not (folder / "asked to stop").exists()  # torchrun would ask, and then wait half a minute for them


INTERRUPTED = """import _thread, signal, sys, threading, time
from pathlib import Path
from course_utils.chapters.ch14 import launch

def interrupt_when_all_have_started():
    while len(list(Path().glob("*.pid"))) < 5:
        time.sleep(0.05)
    _thread.interrupt_main()

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores interrupts
threading.Thread(target=interrupt_when_all_have_started, daemon=True).start()
try:
    launch(sys.argv[1], Path.cwd())
except KeyboardInterrupt:
    print("interrupted")
"""


def test_an_interrupt_ends_every_process(folder):
    """In a process of its own, so that the interrupt cannot reach pytest."""
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-c", INTERRUPTED, f"{PLAIN}{CHILD}time.sleep(300)\n"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=150, check=False)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")


def test_a_lost_peer_is_blamed_only_if_nothing_else_went_wrong():
    lost = "Traceback (most recent call last):\n  ...\nRuntimeError: [/gloo/pair.cc:5] Connection closed by peer\n"
    frames = ['torch/worker.py", line 99 in g', 'worker_script.py", line 2 in f', 'worker_script.py", line 3 in h']
    aborted = "Fatal Python error: Aborted\n\n" + "".join(f'  File "{frame}\n' for frame in frames)
    torchrun = "  rank      : 1 (local_rank: 1)\n  exitcode  : -6 (pid: 7)\n"
    summary = _first_failure([lost, aborted], torchrun, "a\nb\nc")
    assert summary == "rank 1 failed at line 2, `b`: it ended with exit code -6."
    assert _first_failure([lost, ""], "", "") == "rank 0 failed: RuntimeError: Connection closed by peer"
    assert _first_failure(["", ""], "", "").startswith("torchrun failed")


@pytest.mark.parametrize("settings", [{"workers": 0}, {"nodes": 0}, {"timeout": 0}])
def test_impossible_settings_are_refused(tmp_path, settings):
    with pytest.raises(ValueError, match="above 0"):
        launch("", tmp_path, **settings)


def test_a_typo_is_reported_before_anything_starts(tmp_path):
    with pytest.raises(SyntaxError, match="worker_script.py, line 2"):
        launch("rank = 0\nif rank = 0: pass\n", tmp_path)
    assert not list(tmp_path.iterdir())
