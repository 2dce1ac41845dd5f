"""Reading code: whether an answer is still a stub, and a reference as a learner would write it."""

import ast
import dis
import inspect
import textwrap
from types import CodeType, ModuleType
from typing import Any

from course_tutor.learner_code import learners_frames

# Releases of Python 3.13 differ in where they put GET_ITER, and a starter's cached bytecode outlives an upgrade.
_PADDING = {"CACHE", "EXTENDED_ARG", "GET_ITER", "NOP", "PRECALL", "PUSH_NULL", "RESUME"}


def _instructions(code: CodeType) -> list[tuple[str, object]]:
    """What the code does, whatever its comments and layout, and whether it was compiled in a cell or in a module."""
    steps: list[tuple[str, object]] = []
    for step in dis.get_instructions(code):
        if step.opname in _PADDING:
            continue
        if isinstance(step.argval, CodeType):
            steps.append((step.opname, _instructions(step.argval)))
        elif step.opcode in dis.hasjrel:
            steps.append((step.opname, None))
        elif step.opname == "KW_NAMES":
            steps.append((step.opname, code.co_consts[step.arg or 0]))
        else:
            steps.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), repr(step.argval)))
    return steps


def fingerprint(answer: Any) -> object:
    """Equal for two functions, or two classes, that have the same code. None for any other callable."""
    if inspect.isclass(answer):
        members = {name: getattr(member, "__func__", member) for name, member in vars(answer).items()}
        methods = {name: fingerprint(member) for name, member in members.items() if inspect.isfunction(member)}
        return {name: code for name, code in methods.items() if not name.startswith("__annotate")}
    if not inspect.isfunction(answer):
        return None
    inner = fingerprint(getattr(answer, "__wrapped__", None))
    return _instructions(answer.__code__), repr(answer.__defaults__), repr(answer.__kwdefaults__), inner


def is_empty(answer: Any) -> bool:
    """True for a function whose body is only `pass`, `...` or a docstring."""
    return inspect.isfunction(answer) and _instructions(answer.__code__) == _instructions((lambda: None).__code__)


def is_placeholder(error: BaseException) -> bool:
    """True for a stub's own `raise NotImplementedError`. torch raises that error too, for other reasons."""
    if not isinstance(error, NotImplementedError):
        return False
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    frames = learners_frames(error)
    if not last or not frames or frames[-1][0] is not last.tb_frame:
        return False
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def _without_annotations(source: str) -> str:
    data = source.encode()
    starts = [0]
    for line in data.splitlines(keepends=True):
        starts.append(starts[-1] + len(line))
    edits = []
    for node in ast.walk(ast.parse(source)):
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        if annotation:
            start = starts[annotation.lineno - 1] + annotation.col_offset
            end = starts[annotation.end_lineno - 1] + annotation.end_col_offset
            start = data.rindex(b" ->" if isinstance(node, ast.FunctionDef) else b":", 0, start)
            has_default = isinstance(node, ast.arg) and data[end : end + 3] == b" = "
            edits.append((start, end + 3, b"=") if has_default else (start, end, b""))
    for start, end, replacement in sorted(edits, reverse=True):
        data = data[:start] + replacement + data[end:]
    return data.decode()


def _import_line(name: str, value: object) -> str | None:
    if isinstance(value, ModuleType):
        parent, _, last = value.__name__.rpartition(".")
        if last != name:
            return f"import {value.__name__} as {name}"
        return f"from {parent} import {name}" if parent else f"import {name}"
    module = getattr(value, "__module__", "")
    for public in ("torch.utils.data", module):
        if module.startswith(public) and not module.startswith("course_tutor"):
            return f"from {public} import {name}" if public else None
    return None


def standalone_source(reference: Any) -> str:
    """The source as a learner would write it in a cell: with the imports that it needs, and no type annotations."""
    source = _without_annotations(textwrap.dedent(inspect.getsource(reference)))
    known = vars(inspect.getmodule(reference))
    names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    lines = {_import_line(name, known[name]) for name in names & known.keys()}
    imports = sorted((line for line in lines if line), key=lambda line: (line.startswith("from"), line))
    return ("\n".join(imports) + "\n\n" if imports else "") + source
