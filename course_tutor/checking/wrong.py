"""How a check refuses an answer, and how the values under its message are shown."""

import re
import textwrap
import unicodedata
from collections.abc import Mapping

import torch

from course_tutor.feedback import indented
from course_utils.language import later, shown, tr

# A label is otherwise the name of one of the answer's parameters, unless it is marked with `later`.
_LABELS = {label: label for label in (later("expected"), later("yours"), later("where"))}


class Wrong(Exception):
    """The answer is wrong in a way that has no name. `text` is a fixed sentence with {fields} for the `values`."""

    def __init__(self, text: str, /, **values: object) -> None:
        self.text, self.values = text, values
        self.details: dict[str, object] = {}

    def showing(self, **details: object) -> "Wrong":
        """Add labelled values to show under the message."""
        self.details.update(details)
        return self


class Mistake(Wrong):
    """The answer has the symptom of a known mistake. The exercise's `mistakes[id]` is the sentence to show."""

    def __init__(self, id: str, /, **values: object) -> None:
        super().__init__("", **values)
        self.id = id


def describe(value: object) -> str:
    """A value as a learner would see it printed, cut to a few lines."""
    if isinstance(value, torch.Tensor):
        if value.numel() <= 24:
            return repr(value.detach())
        first = ", ".join(f"{number:.4g}" for number in value.detach().flatten()[:4].tolist())
        return tr(
            "a tensor of {dtype} with shape {shape}: {first}, ...",
            dtype=value.dtype,
            shape=(*value.shape,),
            first=first,
        )
    if isinstance(value, torch.nn.Module | torch.optim.Optimizer):
        return tr("a value of type {kind}", kind=type(value).__name__)
    if isinstance(value, list | tuple) and any(isinstance(item, torch.Tensor | list | tuple) for item in value):
        return "\n".join([*(describe(item) for item in value[:3]), *["..."] * (len(value) > 3)])
    text = str(shown(value)) if isinstance(value, str) else getattr(value, "__name__", None) or repr(value)
    return text if len(text) <= 400 else f"{text[:400]} ..."


def _columns(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def describe_all(details: Mapping[str, object]) -> str:
    labels = [f"{shown(_LABELS.get(label, label))}: " for label in details]
    width, lines = max(map(_columns, labels)), []
    for label, value in zip(labels, details.values()):
        text = textwrap.indent(re.sub(r"\n+", "\n", describe(value)), " " * width).lstrip()
        lines.append(label + " " * (width - _columns(label)) + text)
    return indented("\n".join(lines))
