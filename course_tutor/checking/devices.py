"""A check's tensors and models are on the CPU. So while it runs, the notebook's `device` is the CPU too."""

import functools
import inspect
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FunctionType, SimpleNamespace
from typing import Any, cast

import torch

from course_tutor.checking.answer import functions_of


def _on_cpu(name: str, value: object, gpu: str) -> object:
    """The CPU in place of the GPU, and anything else as it is. A text counts only under a name such as `device`."""
    if type(value) is torch.device and value.type == gpu:
        return torch.device("cpu")
    if type(value) is str and "device" in name.lower() and value.partition(":")[0] == gpu:
        return "cpu"
    return value


def _holders(function: FunctionType) -> Iterator[tuple[str, object, Callable[[Any], None]]]:
    """What a function took with it when it was defined, as in `def f(x, device=device)`: name, value and setter."""

    def set_default(place: int, value: object) -> None:
        defaults = function.__defaults__ or ()
        function.__defaults__ = (*defaults[:place], value, *defaults[place + 1 :])

    code, defaults = function.__code__, function.__defaults__ or ()
    for place, value in enumerate(defaults):
        yield code.co_varnames[code.co_argcount - len(defaults) + place], value, functools.partial(set_default, place)
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # a cell that is still empty
            yield name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents")


def _inside(holder: object) -> Iterator[tuple[str, object, Callable[[Any], None]]]:
    """The settings in a notebook's own dictionary, namespace, class or object, as in `config.device`."""
    kind = type(holder)
    if issubclass(kind, type):
        if getattr(holder, "__module__", None) == "__main__":
            yield from (
                (name, value, functools.partial(setattr, holder, name)) for name, value in [*vars(holder).items()]
            )
        return
    if kind is dict:
        table = cast(dict[Any, Any], holder)
    elif kind in (SimpleNamespace, Namespace) or kind.__module__ == "__main__":
        table = getattr(holder, "__dict__", {})
    else:
        return
    yield from ((str(name), value, functools.partial(table.__setitem__, name)) for name, value in [*table.items()])


def _places(answer: Any) -> Iterator[tuple[str, object, Callable[[Any], None]]]:
    """Wherever the answer may get a device from."""
    classes = answer.__mro__ if inspect.isclass(answer) else ()
    functions = [function for each in classes or [answer] for function in functions_of(each)]
    tables = [vars(sys.modules["__main__"])]
    for function in functions:
        tables += [function.__globals__, function.__kwdefaults__ or {}]
        yield from _holders(function)
    for table in tables:
        for name, value in list(table.items()):
            yield name, value, functools.partial(table.__setitem__, name)
            yield from _inside(value)
    for each in classes:
        for name, value in list(vars(each).items()):
            yield name, value, functools.partial(setattr, each, name)


@contextmanager
def cpu_for_gpu(answer: Any) -> Iterator[None]:
    """An answer gets the same verdict with `use_gpu=True` as without. The notebook gets its GPU back afterwards."""
    gpu = torch.accelerator.current_accelerator()  # the kind that this torch was built for
    with ExitStack() as undo:
        for name, value, put in _places(answer) if gpu else ():
            if gpu and (stand_in := _on_cpu(name, value, gpu.type)) is not value and torch.accelerator.is_available():
                undo.callback(put, value)
                put(stand_in)
        yield
