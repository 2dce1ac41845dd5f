"""Chapter 13's plumbing, and the benchmark that reads the chapter."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from nbformat import v4
from torch.utils.data import DataLoader

from course_utils.chapters.ch13 import SlowRows, quiet, race
from course_utils.notices import without_known_notices
from tools import ROOT
from tools.bench import chapters as bench
from tools.bench import speed

PICK = "from course_utils.chapters.ch13 import pick_backend; print(pick_backend())"


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, cwd=ROOT, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs g++ on Linux")
def test_with_a_compiler_the_chapter_really_compiles():
    assert run_python(PICK).stdout.split()[-1] == "inductor"


def test_without_a_compiler_it_says_so_in_one_sentence(tmp_path):
    done = run_python(PICK, CXX=str(tmp_path / "no-compiler"), TORCHINDUCTOR_CACHE_DIR=str(tmp_path))
    sentence, backend = done.stdout.splitlines()
    assert sentence.startswith("No working C++ compiler")
    assert (backend, without_known_notices(done.stderr)) == ("aot_eager", "")


def test_a_spawned_worker_can_import_the_slow_dataset():
    x = torch.arange(6.0)
    loader = DataLoader(SlowRows(x), batch_size=4, num_workers=1, multiprocessing_context="spawn")
    assert torch.equal(torch.cat([rows for (rows,) in loader]), x)


def test_quiet_lets_errors_through_and_gives_stderr_back(capfd):
    with pytest.raises(KeyError), quiet():
        os.write(2, b"hidden")
        raise KeyError
    os.write(2, b"shown")
    assert capfd.readouterr().err == "shown"


def test_a_race_takes_turns_and_leaves_out_the_warm_up(monkeypatch):
    calls, readings = [], iter([0, 50, 0, 50, 0, 1, 0, 2])
    with monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda: next(readings))
        seconds = race({"a": lambda: calls.append("a"), "b": lambda: calls.append("b")}, rounds=1)
    assert (calls, seconds) == (["a", "b", "a", "b"], {"a": 1, "b": 2})


def test_every_benchmarked_loop_trains_the_chapters_model():
    chapter = speed.load_chapter()
    _, losses = speed.measure(chapter, speed.own_loops(chapter, "aot_eager"), 1, time.process_time)
    assert [name for name, loss in losses.items() if loss > 0.5] == ["Forward and backward alone, with no update"]


@pytest.mark.parametrize(("seconds", "met"), [(1.0, True), (1.5, False)])
def test_the_speed_table_holds_fit_to_its_target(seconds, met, capsys):
    assert speed.report({speed.BASELINE: [2.0], speed.FIT: [seconds]}, {speed.BASELINE: 0, speed.FIT: 0}) == met
    assert ("MISSED" in capsys.readouterr().out) != met


def test_a_benchmarked_notebook_starts_with_an_empty_compile_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    code = "import os, tempfile; print(os.environ['TORCHINDUCTOR_CACHE_DIR'], tempfile.gettempdir(), sep='\\n')"
    notebook = v4.new_notebook(cells=[v4.new_code_cell(code)])
    bench.run_once(notebook)
    folders = [Path(line) for line in notebook.cells[0].outputs[0].text.splitlines()]
    assert len(folders) == 2 and not any(folder.exists() for folder in folders)  # made for that run, and gone with it
