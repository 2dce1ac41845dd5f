"""Project 3's check as a runner of other people's programs. tests/answers/ has the diagnoses."""

import os
import random
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from course_tutor import catalog
from course_tutor.checking import Mistake
from course_tutor.projects.scripts import folder, inside, outputs, resuming, running
from course_tutor.projects.scripts.outputs import Epoch
from course_tutor.projects.scripts.running import Run, Save
from course_utils.chapters import p3
from tests.answers.p3_train_script import PICTURES, RENAME, STAND_IN, first
from tests.support.limits import with_growing_limit
from tests.support.processes import assert_gone

[PROJECT] = catalog.chapter_exercises("p3")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """No check may leave a temporary folder behind."""
    p3.training_examples()  # loaded here, and not within a test's short time limit
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    yield
    assert not list((tmp_path / "tmp").glob("check-*"))


def contents(path):
    return {each: each.is_file() and each.read_bytes() for each in path.rglob("*")}


def with_a_daemon(tmp_path, then):
    """Scripts that start a process in a session of its own, note both numbers, and then do this."""
    code = (
        "import os, subprocess, sys, time\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(300)'], start_new_session=True)\n"
        f"print(os.getpid(), child.pid, file=open({str(tmp_path / 'pids')!r}, 'a'), flush=True)\n"
    )
    return STAND_IN.edited("with a daemon", first(code + then)).write(tmp_path / "scripts")


def test_a_folder_of_any_name_passes_unchanged_and_the_check_says_what_it_does(tmp_path, capsys):
    home = STAND_IN.edited("talkative", first("print('训练 ✓')")).write(tmp_path / "我的 project")
    p3.write_data(home)
    before = contents(home)
    result = PROJECT.judge("我的 project")
    assert result and result.score >= 0.9, result
    assert contents(home) == before and "deserves a look" not in result.message
    assert capsys.readouterr().out.count(" of 5: ") == 5


def test_pixels_that_predict_does_not_scale_are_pointed_out_though_the_labels_are_right(tmp_path):
    result = PROJECT.judge(STAND_IN.edited("unscaled", (PICTURES, PICTURES + "; pictures *= 16")).write(tmp_path / "s"))
    assert result and "deserves a look" in result.message, result


def test_the_brief_gives_the_labels_of_the_new_pictures():
    labels = p3._part(p3._HELD_OUT, p3._HELD_OUT + p3._TO_TRY)[1]
    brief = (Path(__file__).parents[2] / "notebooks" / "p3_train_script.py").read_text(encoding="utf-8")
    assert ", ".join(map(str, labels)) in brief


def test_only_a_folder_with_neither_script_is_not_attempted(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty" / "train.py.txt").touch()
    for blank in ("absent", "~absent", "empty", tmp_path / "empty"):
        assert PROJECT.judge(blank).status == "not_attempted"
    assert "`absent`" in PROJECT.judge("absent").message
    assert PROJECT.judge(None).mistake == "not_a_path"
    assert PROJECT.judge(b"empty").mistake == "not_a_path"


def test_only_python_files_are_read_and_a_huge_folder_is_refused(tmp_path, monkeypatch):
    home = STAND_IN.write(tmp_path / "scripts")
    STAND_IN.write(home / "old.py")
    (home / "._train.py").write_bytes(b"\0")
    (home / "weights.pt").write_bytes(bytes(2 * folder.MOST_BYTES))
    assert set(folder.read_scripts(home)) == {"train.py", "predict.py"}
    (home / "data.py").write_bytes(bytes(2 * folder.MOST_BYTES))
    assert PROJECT.judge(home).mistake == "huge_folder"
    (home / "data.py").write_bytes(b"")
    monkeypatch.setattr(folder, "MOST_ENTRIES", 4)
    assert PROJECT.judge(home).mistake == "huge_folder"


@pytest.mark.parametrize("source", ["print('你好')".encode("gbk"), "x = 1".encode("utf-16"), b"%%writefile train.py"])
def test_a_file_that_is_no_python_is_named(source, tmp_path):
    (STAND_IN.write(tmp_path / "scripts") / "predict.py").write_bytes(source)
    result = PROJECT.judge("scripts")
    assert result.mistake == "syntax_error" and "`predict.py`" in result.message


def test_tritons_report_at_exit_does_not_hide_a_scripts_last_words(tmp_path):
    report = "nanobind: leaked 4 instances!\nSee https://nanobind.invalid/refleaks.html"
    leaking = f"import atexit, sys; atexit.register(print, {report!r}, file=sys.stderr); sys.exit('no ' + 'data')"
    result = PROJECT.judge(STAND_IN.edited("leaking", first(leaking)).write(tmp_path / "scripts"))
    assert result.mistake == "crashed" and "no data" in result.message, result


def test_an_endless_loop_is_stopped_at_its_line_with_all_that_it_started(tmp_path):
    scripts = with_a_daemon(tmp_path, "while True: print('x' * 100_000)")

    def attempt(seconds):
        result = replace(PROJECT, seconds=seconds).judge(scripts)
        assert result.mistake == "out_of_time" and "train.py, line 5:  while True" in result.message, result
        assert len(result.message) < 1500

    with_growing_limit(3, attempt)
    assert_gone(tmp_path / "pids")


def test_a_script_that_cannot_stop_itself_is_killed(tmp_path):
    holds_the_interpreter = "import re; re.match('(a+)+b', 'a' * 100)"
    scripts = with_a_daemon(tmp_path, holds_the_interpreter)

    def attempt(seconds):
        result = replace(PROJECT, seconds=seconds).judge(scripts)
        assert result.mistake == "out_of_time" and (tmp_path / "pids").exists(), result

    with_growing_limit(3, attempt)
    assert_gone(tmp_path / "pids")


def test_a_stray_child_does_not_outlive_its_script_and_only_the_end_of_the_output_is_kept(tmp_path):
    files = folder.read_scripts(with_a_daemon(tmp_path, "print('x' * 10_000_000, 'the end'); sys.exit()"))
    with running.fresh_bench(files, 60) as bench:
        run = bench.run(bench.new_copy(), ["train.py"], "run")
        assert_gone(tmp_path / "pids")
    assert len(run.output) <= 4000 and run.output.split()[-1] == "end"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signal that a process can send itself like this")
def test_an_interrupt_leaves_no_process(tmp_path):
    def interrupt():
        deadline = time.monotonic() + 60
        while not ((tmp_path / "pids").exists() and (tmp_path / "pids").read_bytes()) and time.monotonic() < deadline:
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        PROJECT.judge(with_a_daemon(tmp_path, "time.sleep(300)"))
    assert_gone(tmp_path / "pids")


@pytest.mark.parametrize(("log_first", "logged", "saved"), [(False, 4, 5), (True, 5, 4)])
def test_the_kill_falls_between_the_log_and_the_checkpoint_and_runs_no_clean_up(log_first, logged, saved, tmp_path):
    edits = [(RENAME, f"write_log(out, history); {RENAME}")] * log_first
    edits += [("    main()", "    try:\n        main()\n    finally:\n        open('cleaned', 'w')")]
    files = folder.read_scripts(STAND_IN.edited("", *edits).write(tmp_path / "scripts"))
    with running.fresh_bench(files, 60) as bench:
        home = bench.new_copy()
        (home / "data.csv").write_text(p3.as_csv(*p3.training_examples()), encoding="utf-8")
        run = bench.run(home, ["train.py", "--data", "data.csv", "--out", "run"], "run", kill_at=5)
        history = np.load(run.folder / "checkpoint.pt", allow_pickle=True)["history"]
        assert (run.killed, len(outputs.read_log(run)), len(history)) == (True, logged, saved)
        assert not (home / "cleaned").exists()


def test_torchs_own_optimizers_and_generators_are_seen_under_the_scripts_names(monkeypatch):
    """The stand-in has only their look-alikes."""
    witness, hooks = inside.Witness("report", 1, "run", None), torch.nn.modules.module._global_forward_pre_hooks
    monkeypatch.setattr(witness, "home", Path(__file__).parent)
    monkeypatch.setattr(torch.nn.modules.module, "_global_forward_pre_hooks", type(hooks)())
    model, numpys, pythons = torch.nn.Linear(1, 1), np.random.default_rng(0), random.Random(0)
    parts = {"optimizer": torch.optim.Adam(model.parameters(), lr=0.25)}
    loader = torch.utils.data.DataLoader([torch.ones(1)] * 3, shuffle=True, generator=torch.Generator())
    before = Save(0, True, **witness.state())
    for x in loader:
        model.eval()(x).sum().backward()
        parts["optimizer"].step()
    numpys.random(), pythons.random(), torch.rand(1)
    after = Save(1, True, **witness.state())
    assert (before.steps, before.remembers, before.only_evaluated) == (None, False, False)
    assert (after.steps, after.remembers, after.only_evaluated, after.lr) == (3, True, True, 0.25)
    moved = {name for name, state in after.generators.items() if before.generators[name] != state}
    assert moved == {"torch", "loader.generator", "numpys", "pythons"}


def lost_state(tmp_path, save, checkpoint):
    """The fault of a resumed run whose saves are all like this one, and whose losses are a little off."""
    torch.save(checkpoint, tmp_path / "checkpoint.pt")
    log = [Epoch(epoch, 1 / epoch, 0.9) for epoch in range(1, 16)]
    other = log[:5] + [row._replace(train_loss=row.train_loss + 0.01) for row in log[5:]]
    unbroken, killed, resumed = (Run([], tmp_path, saves=[save] * count) for count in (15, 5, 10))
    return resuming.fault_of(unbroken, log, killed, resumed, other)


def test_sgd_is_blamed_only_if_it_has_momentum_and_is_not_in_the_checkpoint(tmp_path):
    saved = {"optimizer": {"state": {}, "param_groups": []}}
    assert lost_state(tmp_path, Save(1, True, remembers=True), {}).id == "optimizer_not_restored"
    assert lost_state(tmp_path, Save(1, True, remembers=True), saved).id == "resumed_run_differs"
    assert lost_state(tmp_path, Save(1, True), {}).id == "resumed_run_differs"


def test_training_in_evaluation_mode_is_not_taken_for_a_lost_generator(tmp_path):
    assert "evaluation mode" in lost_state(tmp_path, Save(1, True, only_evaluated=True), {}).values["cause"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("\ufeffepoch,train_loss,valid_accuracy\r\r\n1,0.5,0.25\r\r\n", None),  # the csv module on Windows
        (',"valid_accuracy", epoch,note,train_loss\n0,2.5e-1, 1.0,"a, b",.5', None),
        ("", "first line"),
        ("1,0.5,0.25", "first line"),
        ("epoch,train_loss,valid_accuracy\n1,0.5", "plain number"),
        ("epoch,train_loss,valid_accuracy\n1,0.5,0.25\nepoch,train_loss,valid_accuracy", "second time"),
        ("epoch,train_loss,valid_accuracy\n1,0.5,25.0", "fraction"),
    ],
)
def test_a_log_may_be_written_in_any_sound_way(text, problem, tmp_path):
    (tmp_path / "log.csv").write_bytes(text.encode())
    if problem:
        with pytest.raises(Mistake) as caught:
            outputs.read_log(Run(["train.py"], tmp_path))
        assert problem in caught.value.values["problem"]
    else:
        assert outputs.read_log(Run(["train.py"], tmp_path)) == [(1, 0.5, 0.25)]


def test_the_solution_shows_both_files_and_its_cell_overwrites_nothing(tmp_path):
    note = PROJECT.solution().message
    assert "`train.py`" in note and "from train import" in note and "mypy" not in note
    STAND_IN.write(tmp_path / "my_project")
    for _ in range(2):
        before, names = contents(tmp_path), {}
        exec(PROJECT.solution_source(), names)
        assert before.items() < contents(tmp_path).items()
        (names["training_scripts"] / "train.py").write_bytes(b"edited")


def test_the_learners_files_are_kept_and_hold_no_held_out_picture(tmp_path, capsys):
    p3.write_data("mine")
    given = [np.loadtxt(path, delimiter=",", skiprows=1)[:, :64] for path in (tmp_path / "mine").iterdir()]
    assert not set(map(tuple, np.concatenate(given))) & set(map(tuple, p3.held_out_examples()[0]))
    (tmp_path / "mine" / "digits.csv").write_bytes(b"mine")
    p3.write_data("mine")
    assert (tmp_path / "mine" / "digits.csv").read_bytes() == b"mine"
    assert capsys.readouterr().out.count("left as it is") == 1
