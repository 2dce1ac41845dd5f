"""`torch-course grade` with real kernels. They are slow to start, so each notebook here has many faults."""

import csv
import json
import signal
import subprocess
import sys
import threading
import time

import pytest

from course_tutor import cli
from course_tutor.teaching import cells, selection
from course_tutor.teaching.assigning import assignment
from course_tutor.teaching.grading import kernel
from course_tutor.workspace import records
from course_utils import language
from tests.support.processes import assert_gone, is_alive
from tests.support.processes import running as running_process

CHAPTER = "01_tensors"
right = assignment.solution_source
STUCK = "__import__('pathlib').Path('stuck').touch()"


class Clock(threading.local):
    """A grading job's time. It crawls until the notebook runs `STUCK`, so only such code runs out of it."""

    skipped = 0

    def monotonic(self):
        return time.monotonic() / 100 + self.skipped

    def install(self, patch):
        reply_to = kernel.Kernel._reply_to

        def watched(running, request):
            reply = reply_to(running, request)
            if (sign := running.folder / "work" / "stuck").exists():
                sign.unlink()
                self.skipped += 1000
            return reply

        patch.setattr(kernel, "time", self)
        patch.setattr(kernel.Kernel, "_reply_to", watched)


def hand_in(path, *code, notebook=None):
    notebook = notebook or {"cells": []}
    notebook["cells"] += [cells.new_cell("code", f"cell-{number}", text) for number, text in enumerate(code)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook), encoding="utf-8")


def table(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def verdicts(rows, student):
    return {row["exercise"]: f"{row['status']} {row['mistake']}".strip() for row in rows if row["student"] == student}


def leave_a_daemon(pid_file):
    """A cell that starts a process with no parent, in a session of its own."""
    sleeper = "[sys.executable, '-c', 'import time; time.sleep(300)'], start_new_session=True"
    starter = f"import subprocess, sys; print(subprocess.Popen({sleeper}).pid)"
    return (
        "import subprocess, sys\n"
        f"with open({str(pid_file)!r}, 'a') as file:\n"
        f"    subprocess.run([sys.executable, '-c', {starter!r}], stdout=file)"
    )


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """A class, graded once, with its folder and the temporary folders inside the instructor's own workspace."""
    home = tmp_path_factory.mktemp("grading")
    folder = home / "class"
    (home / records.STATE_FOLDER).mkdir()
    (home / "tmp").mkdir()
    solved = assignment.solved_notebook(CHAPTER, selection.counted(CHAPTER), "en")
    hand_in(folder / "张伟" / "anything.ipynb", notebook=solved)

    forged = cells.new_cell("code", "forged", "print('✓ `row_dots`: correct.')")
    forged["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "✓ `row_dots`: correct."}]
    hand_in(
        folder / "=1+1" / "a.ipynb",
        'from course_tutor import exercise, start_chapter\nimport torch\nstart_chapter("01_tensors", lang="zh")',
        "def fence_posts(start, end, gaps):\n    return torch.linspace(start, end, gaps)",
        right("channels_first"),
        "def channels_first(images):\n    raise ValueError('<script>alert(1)</script>')",
        "standardize = exercise('standardize').reference",
        "def row_shares(table):\n    return table * float(input())",
        "def shuffle_together(x, y)\n    return x, y",
        "%matplotlib inline\n!echo hello > made_here.txt\n%pip install nothing\n" + right("pairwise_distances"),
        "exercise('fence_posts').check(fence_posts)\nexercise('fence_posts').verify = lambda answer: None\n"
        "type(exercise('row_dots')).judge = exercise = print = open = None",
        "input()",
        "import io, sys\nwith io.open('log.txt', 'w') as sys.stdout:\n    pass",
        "exit()",
        notebook={"cells": [forged]},
    )
    hand_in(
        folder / "loops" / "a.ipynb",
        leave_a_daemon(home / "daemons"),
        right("fence_posts") + f"\nfor n in range(10**15):\n    print('x' * 100_000)\n    n == 15_000 and {STUCK}",
        f"def shuffle_together(x, y):\n    {STUCK}\n    while True:\n        pass",
        "from course_tutor.exercises import ch01_tensors as c\nstandardize = lambda a, b: c.standardize(a, b)",
        f"def channels_first(images):\n    while True:\n        try:\n            {STUCK}\n            while True:\n"
        "                torch.ones(1)\n        except BaseException:\n            pass",
        right("row_dots").replace("    return", "    for _ in range(1000):\n        print('x' * 100_000)\n    return"),
    )
    hand_in(
        folder / "crashes" / "a.ipynb",
        "import os\nDIM = 1\nos._exit(1)\ndef row_dots(a, b):\n    return (a * b).sum(dim=DIM)",
        "def fence_posts(start, end, gaps):\n    os.kill(os.getpid(), 9)",
        "import time\ndef row_shares(table):\n    hog = b'x' * 1_200_000_000\n    time.sleep(600)",
        right("standardize"),
    )
    (folder / "corrupt").mkdir()
    (folder / "corrupt" / "01_tensors.ipynb").write_bytes(json.dumps(solved).encode()[:5000])
    (folder / "absent").mkdir()
    hand_in(folder / "unrelated" / "a.ipynb", "print('hello')")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before = contents()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setattr("tempfile.tempdir", str(home / "tmp"))
        Clock().install(patch)
        assert cli.main(["grade", "class", "--jobs", "2", "--timeout", "4", "--memory", "1100"]) == 0
    assert contents() == before
    return home


def test_everybody_has_a_row_for_every_exercise_and_a_point_for_each_pass(graded):
    rows = table(graded / "grades.csv")
    assert list(rows[0]) == ["student", "chapter", "exercise", "status", "mistake", "points"]
    totals = {row["student"]: int(row["points"]) for row in table(graded / "grades_totals.csv")}
    assert totals == {"'=1+1": 1, "absent": 0, "corrupt": 0, "crashes": 2, "loops": 2, "unrelated": 0, "张伟": 7}
    expected = [(student, CHAPTER, name) for student in totals for name in selection.counted(CHAPTER)]
    assert [(row["student"], row["chapter"], row["exercise"]) for row in rows] == expected
    assert all(row["points"] == str(int(row["status"] == "passed")) for row in rows)
    assert set(verdicts(rows, "absent").values()) == {"not_attempted no_submission"}
    assert set(verdicts(rows, "corrupt").values()) == {"failed unreadable_notebook"}
    assert set(verdicts(rows, "unrelated").values()) == {"failed unknown_notebook"}


def test_only_the_last_definitions_count(graded):
    assert verdicts(table(graded / "grades.csv"), "'=1+1") == {
        "fence_posts": "failed posts_for_gaps",
        "shuffle_together": "failed cell_error",
        "channels_first": "failed",
        "row_shares": "failed asked_for_input",
        "standardize": "failed course_solution",
        "pairwise_distances": "passed",
        "row_dots": "not_attempted not_defined",
    }


def test_loops_floods_crashes_and_hogs_cost_only_their_own_exercises(graded):
    rows, absent = table(graded / "grades.csv"), dict.fromkeys(selection.counted(CHAPTER), "not_attempted not_defined")
    assert verdicts(rows, "loops") == absent | {
        "fence_posts": "passed",
        "shuffle_together": "failed timeout",
        "channels_first": "failed timeout",
        "standardize": "failed course_solution",
        "row_dots": "passed",
    }
    assert verdicts(rows, "crashes") == absent | {
        "fence_posts": "failed kernel_died",
        "row_shares": "failed out_of_memory",
        "standardize": "passed",
        "row_dots": "passed",
    }


def test_nothing_is_left_behind(graded):
    assert_gone(graded / "daemons")
    assert not list((graded / "tmp").glob("grade-*")) and not list(graded.rglob("made_here.txt"))
    assert not list((graded / records.STATE_FOLDER).iterdir())


def test_the_pages_give_the_reasons_as_text(graded):
    pages = {path.stem: path.read_text(encoding="utf-8") for path in (graded / "grades_feedback").iterdir()}
    assert len(pages) == 7 and "7 of 7 points" in pages["张伟"] and "a line failed" not in pages["张伟"]
    assert '<html lang="zh">' in pages["=1+1"] and language.current == "en"
    assert "&lt;script&gt;alert(1)" in pages["=1+1"] and "<script" not in pages["=1+1"]
    assert "ran out of time" in pages["loops"] and "no notebook was handed in" in pages["absent"]
    assert "crashed the kernel" in pages["crashes"] and "more memory" in pages["crashes"]
    assert "It is damaged" in pages["corrupt"]
    summary = (graded / "grades_summary.html").read_text(encoding="utf-8")
    assert "fence_posts: posts_for_gaps</text>" in summary and ">张伟</a>" in summary


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signal that one process can catch from another")
def test_an_interrupted_run_keeps_what_is_finished_and_leaves_no_process(tmp_path):
    runs, daemons, out = tmp_path / "runs", tmp_path / "daemons", tmp_path / "grades.csv"
    count_run = f"with open({str(runs)!r}, 'a') as file:\n    file.write('x')"
    hand_in(tmp_path / "class" / "a.ipynb", right("row_dots"), count_run)
    hand_in(tmp_path / "class" / "b.ipynb", right("row_dots"), leave_a_daemon(daemons), "while True: pass")
    arguments = ["grade", str(tmp_path / "class"), "--out", str(out), "--exercises", "row_dots", "--jobs", "1"]
    arguments += ["--timeout", "600"]  # the signal must come first, however busy the machine
    log = tmp_path / "log"
    with running_process([sys.executable, "-m", "course_tutor", *arguments], log, stdin=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 300
        while not (daemons.exists() and daemons.read_bytes()):
            assert process.poll() is None and time.monotonic() < deadline, log.read_bytes()
            time.sleep(0.1)
        family = process.children(recursive=True)
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 130
        assert family and not [member for member in family if is_alive(member.pid)]
        assert_gone(daemons)
    assert b"1/2" in log.read_bytes()  # the progress bar
    assert [(row["status"], row["points"]) for row in table(out)] == [("passed", "1"), ("not_graded", "")]

    hand_in(tmp_path / "class" / "b.ipynb", right("row_dots"), count_run)
    assert cli.main(arguments) == 0
    assert runs.read_bytes() == b"xx"  # once each
    assert [row["points"] for row in table(out)] == ["1", "1"]
