"""Running copies of the learner's scripts, each in a process of its own, and leaving no process behind."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from course_tutor.checking import Mistake, Wrong
from course_utils.language import later, tr
from course_utils.notices import without_known_notices
from course_utils.system.processes import Family

COMMAND, ERROR, PRINTED = later("command"), later("error"), later("it printed")
_KEPT_OUTPUT = 4000  # bytes, from the end
_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
    "CUDA_VISIBLE_DEVICES": "-1",
    "MPLBACKEND": "Agg",  # so that `plt.show()` waits for nobody
    "PYTHONBREAKPOINT": "0",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
    "PYTHON_COLORS": "0",
}
_TELLING_ERRORS = {  # mistakes that the error's own words give away
    "flag_is_text": (
        r"AttributeError: 'str' object has no attribute '(mkdir|exists|open|with_name|write_text|read_text)'"
        r"|TypeError: (unsupported operand .* for /: 'str' and 'str'|'str' object cannot be interpreted as an integer"
        r"|'<=?' not supported between instances of 'float' and 'str')"
    ),
    "weights_do_not_fit": r"RuntimeError: Error\(s\) in loading state_dict",
    "wrong_dtype": r"RuntimeError: .*type.*\b([Dd]ouble|Long)\b",
}


def place(file: str, line: int, code: str | None) -> str:
    return tr("{file}, line {line}", file=file, line=line) + (f":  {code.strip()}" if code else "")


@dataclass(frozen=True)
class Save:
    """The state of a training run as it was about to replace its checkpoint."""

    logged: int  # epochs in the log
    replaces: bool  # whether the old checkpoint was still there
    generators: dict[str, str] = field(default_factory=dict)  # fingerprints, by the script's own names
    only_evaluated: bool = False  # whether every call of a model since the last save was in evaluation mode
    remembers: bool = False  # whether the optimizer has a state
    steps: int | None = None  # by the optimizer's own count
    lr: float | None = None


@dataclass(frozen=True)
class Run:
    words: list[str]  # the script and its flags
    folder: Path  # the run folder
    code: int = 0
    output: str = ""
    saves: list[Save] = field(default_factory=list)
    ending: dict[str, Any] = field(default_factory=dict)  # the event that ended it, unless it came to its own end

    @property
    def killed(self) -> bool:
        return self.ending.get("event") == "killed"

    def blame(self, wrong: Wrong) -> Wrong:
        """Show the command above the other details."""
        wrong.details = {COMMAND: " ".join(["python", *self.words]), **wrong.details}
        return wrong


@dataclass
class Bench:
    """A temporary folder to run the scripts in."""

    files: dict[str, bytes]
    root: Path
    seconds: float
    started: float = field(default_factory=time.monotonic)
    family: Family = field(default_factory=Family)
    processes: list[subprocess.Popen] = field(default_factory=list)

    def new_copy(self) -> Path:
        """A folder that holds the scripts and nothing else."""
        folder = Path(tempfile.mkdtemp(dir=self.root))
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        return folder

    def run(self, home: Path, words: list[str], run_folder: str, kill_at: int | None = None) -> Run:
        """Run `python WORDS` in `home`. Raises Mistake unless it ends well, or is killed at save `kill_at`."""
        report = self.root / f"report_{len(self.processes)}"
        report.touch()
        # The script is stopped a moment before the check is, so that it can say where it was.
        left = max(self.started + self.seconds - 2 - time.monotonic(), 0)
        orders = {"report": str(report), "seconds": left, "run": run_folder, "kill_at": kill_at}
        code, output = self._wait_for([str(Path(__file__).with_name("inside.py")), json.dumps(orders), *words], home)
        saves, ending = [], {}
        for line in report.read_text(encoding="utf-8").splitlines():
            event = json.loads(line)
            if event["event"] == "save":
                saves.append(Save(**{name: value for name, value in event.items() if name != "event"}))
            else:
                ending = event
        run = Run(words, home / run_folder, code, output, saves, ending)
        if code and not run.killed:
            raise run.blame(_with_evidence(self._cause(run), run))
        return run

    def _wait_for(self, arguments: list[str], home: Path) -> tuple[int, str]:
        scratch = dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(self.root))
        process = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            cwd=home,
            env=os.environ | _ENVIRONMENT | scratch | self.family.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        self.processes.append(process)
        self.family.adopt(process.pid)
        output = bytearray()
        reader = threading.Thread(target=_keep_the_end, args=(process.stdout, output), daemon=True)
        reader.start()
        while process.poll() is None:
            self.family.look_for_children()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        self.family.kill()  # a stray child would keep the pipe open, and could write to the run folder
        reader.join(5)
        return process.returncode, output.decode(errors="replace")

    def _cause(self, run: Run) -> Mistake:
        script, ending = run.words[0], run.ending
        kind, text = ending.get("kind"), ending.get("text", "")
        if ending.get("event") == "out_of_time":
            return Mistake("out_of_time", seconds=self.seconds)
        in_import = any(file == "train.py" and name == "<module>" for file, _, _, name in ending.get("places", []))
        if script != "train.py" and in_import:  # as a script, train.py has already run without an error
            return Mistake("trains_on_import")
        if ending.get("from_argparse"):
            return Mistake("flags_refused", script=script)
        if kind in ("SyntaxError", "IndentationError", "TabError") and ending["places"]:
            return Mistake("syntax_error", script=ending["places"][-1][0])
        if kind == "EOFError" and "reading a line" in text:
            return Mistake("waits_for_input", script=script)
        if refused := re.search(r"Unsupported global: GLOBAL (\S+)", text):
            return Mistake("checkpoint_refused", script=script, kind=refused[1])
        if kind == "NameError":
            return Mistake("unknown_name", script=script)
        if kind in ("FileNotFoundError", "RuntimeError") and run.folder.parent.name in text and not run.folder.is_dir():
            return Mistake("folder_not_made")
        if kind == "FileNotFoundError" and run.folder.parent.name not in text:
            return Mistake("fixed_path" if script == "train.py" else "predict_needs_more")
        for mistake, pattern in _TELLING_ERRORS.items():
            if re.match(pattern, f"{kind}: {text}"):
                return Mistake(mistake, script=script)
        return Mistake("crashed", script=script, code=run.code)

    def clear_up(self) -> None:
        try:
            self.family.kill()
        except KeyboardInterrupt:  # the learner pressed the button twice
            self.clear_up()
            raise
        for process in self.processes:
            process.wait()


def _keep_the_end(pipe: IO[bytes], output: bytearray) -> None:
    with pipe:
        while chunk := pipe.read(65536):
            output[:] = (output + chunk)[-_KEPT_OUTPUT:]


def _with_evidence(mistake: Mistake, run: Run) -> Mistake:
    places = run.ending.get("places", [])
    if mistake.id == "trains_on_import":  # the line at the top level is the one to move
        places = [each for each in places if each[0] == "train.py"][:1]
    if places:
        mistake.showing(where=place(*places[-1][:3]))
    if mistake.id == "checkpoint_refused":  # torch's own words begin with how to turn the protection off
        return mistake
    if run.ending.get("kind", "SystemExit") != "SystemExit":
        mistake.details[ERROR] = f"{run.ending['kind']}: {run.ending['text']}"
    elif lines := without_known_notices(run.output).strip().splitlines():
        mistake.details[PRINTED] = lines[-1][-300:]
    return mistake


@contextmanager
def fresh_bench(files: dict[str, bytes], seconds: float) -> Iterator[Bench]:
    """Afterwards the folder, and every process that was started from it, are gone."""
    with tempfile.TemporaryDirectory(prefix="check-", ignore_cleanup_errors=True) as root:
        bench = Bench(files, Path(root).resolve(), seconds)
        try:
            yield bench
        finally:
            bench.clear_up()
