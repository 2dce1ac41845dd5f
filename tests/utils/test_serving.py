"""Chapter 15's plumbing."""

import logging
import os
import runpy
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import psutil
import pytest
import torch

from course_utils.chapters.ch15 import draw_steps, hide_known_notices, run_in_new_process


def test_code_runs_in_another_process_in_the_folder_and_without_torch(tmp_path, capsys):
    folder = tmp_path / "a földer"
    folder.mkdir()
    (folder / "note.txt").write_text("✓ é", encoding="utf-8")
    code = f"import os, sys\nprint(open('note.txt').read(), os.getpid() == {os.getpid()}, 'torch' in sys.modules)"
    run_in_new_process(code, folder)
    assert capsys.readouterr() == ("✓ é False False\n", "")


def test_a_failure_gives_the_output_so_far_the_last_line_and_the_traceback(tmp_path, capsys):
    with pytest.raises(RuntimeError) as caught:
        run_in_new_process("print('so far')\n1 / 0", tmp_path)
    assert str(caught.value) == "The other process failed with ZeroDivisionError: division by zero"
    assert "line 2" in caught.value.__notes__[0]
    assert capsys.readouterr().out == "so far\n"


def test_a_silent_failure_gives_its_exit_code(tmp_path):
    with pytest.raises(RuntimeError, match="exit code 3"):
        run_in_new_process("raise SystemExit(3)", tmp_path)


def test_a_process_that_hangs_is_stopped(tmp_path):
    before = set(psutil.Process().children())
    with pytest.raises(TimeoutError, match="0.5 seconds"):
        run_in_new_process("import time; time.sleep(60)", tmp_path, timeout=0.5)
    assert set(psutil.Process().children()) <= before


def test_the_other_process_keeps_its_warnings_except_the_known_ones(tmp_path, capsys):
    run_in_new_process("from warnings import warn; warn('The given buffer is not writable')", tmp_path)
    assert capsys.readouterr().err == ""
    run_in_new_process("from warnings import warn; warn('news')", tmp_path)
    assert "UserWarning: news" in capsys.readouterr().err


def test_tritons_report_at_exit_hides_neither_a_warning_nor_the_error(tmp_path, capsys):
    report = 'nanobind: leaked 4 instances!\n - leaked type "ATOMIC_OP"\nSee https://nanobind.invalid/refleaks.html'
    leaking = f"import atexit, sys\natexit.register(print, {report!r}, file=sys.stderr)\n"
    run_in_new_process(f"{leaking}print('news', file=sys.stderr)", tmp_path)
    assert capsys.readouterr().err == "news\n"
    with pytest.raises(RuntimeError, match="failed with ZeroDivisionError"):
        run_in_new_process(f"{leaking}1 / 0", tmp_path)


def test_only_known_warnings_are_hidden_and_only_inside_the_block():
    known = "`isinstance(treespec, LeafSpec)` is deprecated, use something else"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with hide_known_notices():
            warnings.warn(known, FutureWarning, stacklevel=1)
            warnings.warn("news", FutureWarning, stacklevel=1)
        warnings.warn(known, FutureWarning, stacklevel=1)
    assert [str(each.message) for each in caught] == ["news", known]


def test_only_known_log_lines_are_hidden_and_an_error_ends_the_hiding(caplog):
    logger = logging.getLogger("torchao")
    with pytest.raises(KeyError), hide_known_notices():
        logger.warning("Failed to load %s", "a kernel")
        logger.warning("news")
        logging.getLogger("another_library").warning("Failed to load data")
        raise KeyError
    logger.warning("Failed to load again")
    assert caplog.messages == ["news", "Failed to load data", "Failed to load again"]


def test_steps_wind_back_and_forth():
    draw_steps([(f"step {i}", "note") for i in range(6)])
    places = [text.get_position() for text in plt.gca().texts if text.get_text().startswith("step")]
    plt.close()
    assert [(x, round(y)) for x, y in places] == [(0, 0), (1, 0), (2, 0), (3, 0), (3, 1), (2, 1)]


def test_the_notice_that_torchao_sets_off_on_macos_is_hidden(monkeypatch):
    name = "torch.distributed.elastic.multiprocessing.redirects"
    source = Path(torch.__file__).parent.parent / f"{name.replace('.', '/')}.py"
    logged = []
    monkeypatch.setattr(logging.getLogger(name), "callHandlers", logged.append)
    monkeypatch.setattr(sys, "platform", "darwin")
    with hide_known_notices():
        runpy.run_path(source, run_name=name)
    assert logged == []
    runpy.run_path(source, run_name=name)
    assert ["Redirects" in record.getMessage() for record in logged] == [True]
