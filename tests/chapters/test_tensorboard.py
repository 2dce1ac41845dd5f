"""The command that chapter 11 gives for viewing its logs."""

import json
import re
import shutil
import sys
import time
import urllib.request
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from tests.support.processes import running
from tools import NOTEBOOKS


def test_the_command_serves_the_folder_that_the_chapter_writes(tmp_path):
    chapter = (NOTEBOOKS / "11_training_craft.py").read_text(encoding="utf-8")
    [logs] = re.findall(r'logs = Path\("(.+)"\)', chapter)
    [(program, arguments)] = re.findall(r"(?m)^# \.venv/bin/(\w+) (.+)$", chapter)
    with SummaryWriter(tmp_path / "my_work" / logs / "run") as writer:
        writer.add_scalar("loss", 0.25, 7)

    command = [shutil.which(program, path=Path(sys.executable).parent), *arguments.split(), "--host=127.0.0.1"]
    output, opener = tmp_path / "output", urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        address = re.search(rb"http://127.0.0.1:\d+/", output.read_bytes())
        return address and json.load(opener.open(f"{address[0].decode()}data/plugin/scalars/{path}", timeout=30))

    with running([*command, "--port=0"], output, cwd=tmp_path) as server:
        deadline = time.monotonic() + 120
        while not get("tags"):
            assert server.poll() is None and time.monotonic() < deadline, output.read_bytes()
            time.sleep(0.3)
        assert [point[1:] for point in get("scalars?run=run&tag=loss")] == [[7, 0.25]]
