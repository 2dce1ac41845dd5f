"""How a result differs from the expected one."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from course_tutor.checking.wrong import Mistake, Wrong
from course_utils.language import later, tr


def difference(actual: Any, expected: Any, rtol: float = 1e-4, atol: float = 1e-5) -> Wrong | None:
    """How `actual` differs from `expected`: in kind, then shape, then dtype, then values. Nothing is broadcast."""
    if isinstance(expected, torch.Tensor | np.ndarray):
        return _array_difference(actual, expected, rtol, atol)
    if isinstance(expected, list | tuple):
        if not isinstance(actual, list | tuple):
            return _other_kind(actual, expected)
        if len(actual) != len(expected):
            return Wrong("there should be {n} values, and there are {m}.", n=len(expected), m=len(actual))
        return _item_difference(actual, expected, range(len(expected)), rtol, atol)
    if isinstance(expected, Mapping):
        if not isinstance(actual, Mapping):
            return _other_kind(actual, expected)
        if set(actual) != set(expected):
            return Wrong("the keys should be {keys}, and they are {got}.", keys=list(expected), got=list(actual))
        return _item_difference(actual, expected, expected, rtol, atol)
    kind: Any = {bool: bool | np.bool_, int: numbers.Integral, float: numbers.Real}.get(type(expected), type(expected))
    if not isinstance(actual, kind) or (isinstance(actual, bool) and not isinstance(expected, bool)):
        return _other_kind(actual, expected)
    if isinstance(expected, float):
        same = np.isclose(float(actual), expected, rtol=rtol, atol=atol, equal_nan=True)
    else:
        same = actual == expected
    return None if same else Wrong("the value is not the expected one.")


def _item_difference(actual: Any, expected: Any, keys: Iterable[Any], rtol: float, atol: float) -> Wrong | None:
    for key in keys:
        if wrong := difference(actual[key], expected[key], rtol, atol):
            if actual[key] is None:
                wrong = Wrong(
                    "it holds `None` where a value of type `{kind}` belongs.", kind=type(expected[key]).__name__
                )
            return wrong.showing(where=tr("item {key!r} of the result", key=key))
    return None


def _other_kind(actual: object, expected: object) -> Wrong:
    if actual is None:
        return Wrong(
            "it gave `None` where a value of type `{kind}` belongs. Is a `return` missing?",
            kind=type(expected).__name__,
        )
    return Wrong(
        "it gave a value of type `{got}`, not `{kind}`.", got=type(actual).__name__, kind=type(expected).__name__
    )


def _array_difference(actual: Any, expected: Any, rtol: float, atol: float) -> Wrong | None:
    if not isinstance(actual, torch.Tensor if isinstance(expected, torch.Tensor) else np.ndarray):
        return _other_kind(actual, expected)
    if actual.shape != expected.shape:
        return Wrong("the shape should be {shape}, and it is {got}.", shape=(*expected.shape,), got=(*actual.shape,))
    if actual.dtype != expected.dtype:
        return Wrong("the dtype should be `{dtype}`, and it is `{got}`.", dtype=expected.dtype, got=actual.dtype)
    if isinstance(expected, np.ndarray):
        actual, expected = torch.from_numpy(np.array(actual, order="C")), torch.from_numpy(expected.copy())
    actual, expected = actual.detach().cpu(), expected.detach()
    if expected.is_floating_point():
        equal = torch.isclose(actual.double(), expected.double(), rtol=rtol, atol=atol, equal_nan=True)
    else:
        equal = actual == expected
    if equal.all():
        return None
    if expected.dim() == 0:
        return Wrong("the value should be {value:.8g}, and it is {got:.8g}.", value=expected.item(), got=actual.item())
    index = (~equal).nonzero()[0].tolist()
    text = later("the shape is right, but not the values: at {index} there should be {value}, and there is {got}.")
    return Wrong(text, index=index, value=_digits(expected[*index].item()), got=_digits(actual[*index].item()))


def _digits(number: object) -> str:
    return f"{number:.7g}" if isinstance(number, float) else str(number)


def matches(actual: Any, expected: Any, rtol: float = 1e-4, atol: float = 1e-5) -> bool:
    return difference(actual, expected, rtol, atol) is None


def form_difference(actual: Any, like: torch.Tensor) -> Wrong | None:
    """How `actual` differs from `like` in kind, shape or dtype, whatever its values."""
    return difference(torch.zeros_like(actual) if isinstance(actual, torch.Tensor) else actual, torch.zeros_like(like))


def diagnose(actual: Any, known: Mapping[str, Any], otherwise: Wrong, rtol: float = 1e-4, atol: float = 1e-5) -> Wrong:
    """The first mistake in `known` whose symptom `actual` shows."""
    return next((Mistake(id) for id, symptom in known.items() if matches(actual, symptom, rtol, atol)), otherwise)


def trainable(model: torch.nn.Module) -> list[str]:
    return [name for name, parameter in model.named_parameters() if parameter.requires_grad]


def shares_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
