"""A check's tensors and models are on the CPU. So while it runs, the notebook's `device` is the CPU too."""

import functools
import inspect
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FunctionType, SimpleNamespace
from typing import Any

import torch

from course_tutor.checking.answer import functions_of

Place = tuple[str, object, Callable[[Any], None]]  # a name, its value, and what sets it
Owner = dict[Any, Any] | type


def _on_cpu(name: str, value: object, gpu: str) -> object:
    """The CPU in place of the GPU, and anything else as it is. A text counts only under a name such as `device`."""
    if type(value) is torch.device and value.type == gpu:
        return torch.device("cpu")
    if type(value) is str and "device" in name.lower() and value.partition(":")[0] == gpu:
        return "cpu"
    return value


def _holders(function: FunctionType) -> Iterator[Place]:
    """What a function took with it when it was defined, as in `def f(x, device=device)`."""

    def set_default(place: int, value: object) -> None:
        defaults = function.__defaults__ or ()
        function.__defaults__ = (*defaults[:place], value, *defaults[place + 1 :])

    code, defaults = function.__code__, function.__defaults__ or ()
    for place, value in enumerate(defaults):
        yield code.co_varnames[code.co_argcount - len(defaults) + place], value, functools.partial(set_default, place)
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # a cell that is still empty
            yield name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents")


def _settings_in(value: Any) -> Owner | None:
    """What holds the settings of a notebook's own dictionary, namespace, class or object, as in `config.device`."""
    kind = type(value)
    if issubclass(kind, type):
        return value if getattr(value, "__module__", None) == "__main__" else None
    if kind in (SimpleNamespace, Namespace) or kind.__module__ == "__main__":
        return getattr(value, "__dict__", None)
    return value if kind is dict else None


def _entries(owner: Owner) -> Iterator[Place]:
    table, put = (
        (vars(owner), functools.partial(setattr, owner)) if isinstance(owner, type) else (owner, owner.__setitem__)
    )
    for name, value in list(table.items()):
        yield str(name), value, functools.partial(put, name)


def _places(answer: Any) -> Iterator[Place]:
    """Wherever the answer may get a device from."""
    classes = answer.__mro__ if inspect.isclass(answer) else ()
    functions = [function for each in classes or [answer] for function in functions_of(each)]
    tables = [vars(sys.modules["__main__"])]
    for function in functions:
        tables += [function.__globals__, function.__kwdefaults__ or {}]
        yield from _holders(function)
    settings = [_settings_in(value) for table in tables for value in list(table.values())]
    # In a notebook, every function's globals are the first table.
    owners = {id(owner): owner for owner in (*tables, *settings, *classes) if owner is not None}
    for owner in owners.values():
        yield from _entries(owner)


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
