"""Run the working tree's chapters with `use_gpu=True` on a pretend GPU, and name every cell that fails."""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from course_tutor import catalog
from tools import ROOT
from tools.build import pairs
from tools.build.generate import choose
from tools.trials.pretend_gpu import KINDS, NAME
from tools.trials.steps import clean_environment, clone, run

SWITCH = "device = pick_device(use_gpu=False)"
# A function's solution is checked as a learner might write it, with the lesson's `x.to(device)` and `model.to(device)`.
MOVING = """
import inspect, torch
from course_tutor import exercise
from course_utils import pick_device

def moving(solution):
    def answer(*args, **kwargs):
        movable = torch.Tensor | torch.nn.Module
        args = [x.to(device) if isinstance(x, movable) and not getattr(x, "is_meta", False) else x for x in args]
        return solution(*args, **kwargs)
    return answer if inspect.isfunction(solution) else solution

device = pick_device(use_gpu=True)
"""


def uses_gpu(source: Path) -> bool:
    """A project has no switch of its own, but its learner may add one."""
    return catalog.entry(source.stem).is_project or "pick_device(" in source.read_text(encoding="utf-8")


def switched_on(source: Path) -> NotebookNode:
    """The chapter with its switch on, and then each exercise's solution, checked beside the notebook's `device`."""
    notebook = pairs.read_source(source)
    for cell in pairs.code_cells(notebook):
        cell.source = cell.source.replace(SWITCH, SWITCH.replace("False", "True"))
    notebook.cells.append(new_code_cell(f"{MOVING.lstrip()}assert device.type == {NAME!r}"))
    for each in catalog.chapter_exercises(source.stem):
        check = f"result = exercise({each.name!r}).judge(moving({each.name}))\nassert result, result"
        notebook.cells.append(new_code_cell(f"{each.solution_source()}\n{check}"))
    return notebook


def problems_of(cell: NotebookNode) -> Iterator[str]:
    """Its errors, those inside a slider too, and its warnings."""
    for output in cell.get("outputs", []):
        if output.output_type == "error":
            lines = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(output.traceback)).splitlines()
            marked = [line for line in lines if re.match(r"-+> *\d", line)]
            yield "\n".join([*marked[:4], f"{output.ename}: {output.evalue}"])
        elif output.get("name") == "stderr":
            yield output.text.strip()


def failing_cells(notebook: NotebookNode, kind: str) -> list[str]:
    """Runs it to the end in a kernel that has the pretend GPU. Each failure is printed as it comes."""
    failures = []

    def note(cell: NotebookNode, cell_index: int, **_: object) -> None:
        for problem in problems_of(cell):
            failures.append(f"Cell {cell_index} ({cell.source.splitlines()[0]}):\n{problem}")
            print(failures[-1], flush=True)

    notebook.cells.insert(0, new_code_cell(f"from tools.trials import pretend_gpu\npretend_gpu.install({kind!r})"))
    with tempfile.TemporaryDirectory() as folder:
        runner = pairs.client(notebook, Path(folder))
        runner.timeout, runner.allow_errors, runner.on_cell_executed = 1800, True, note
        try:
            runner.execute(env=clean_environment(PYTHONPATH=str(ROOT)))
        except (CellTimeoutError, DeadKernelError) as error:
            failures.append(f"It did not reach its end: {error}")
            print(failures[-1], flush=True)
    return failures


def gpu(folder: Path) -> None:
    """Every chapter that calls pick_device, and the projects, on the pretend GPU that refuses most."""
    course = clone(folder)
    run(course, sys.executable, "-m", "course_tutor", "download")
    print(run(course, sys.executable, "-m", "tools.trials.gpu"), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.trials.gpu", description=__doc__)
    parser.add_argument("chapters", nargs="*", metavar="NN", help="default: all that call pick_device, and projects")
    parser.add_argument("--like", choices=KINDS, default="mps", help="default: mps, which is cuda without float64")
    options = parser.parse_args()
    sources = [source for source in choose(parser, options.chapters) if options.chapters or uses_gpu(source)]
    failed = False
    for source in sources:
        failures = failing_cells(switched_on(source), options.like)
        print(f"  {'FAILED' if failures else 'ok'}: {source.stem} on a GPU like {options.like}", flush=True)
        failed |= bool(failures)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
