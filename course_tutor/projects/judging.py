"""Judging a program that trains a model: run it on training examples, and score its model on others."""

import io
from dataclasses import dataclass, replace
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import nn

from course_tutor.checking.calls import call
from course_tutor.checking.wrong import Mistake, Wrong, describe_all
from course_tutor.feedback import Picture, Result
from course_tutor.projects.contest import Contest, Data
from course_tutor.projects.models import evaluating, keeps_the_examples, outputs_of
from course_tutor.projects.project import Project
from course_tutor.watching.observer import Watch
from course_utils.language import later, tr
from course_utils.training import fit

_LEVELS = (later("pass mark"), later("good"), later("excellent"))
MISTAKES = {
    "not_a_module": later(
        "it gave a value of type `{kind}`. Return the trained model itself, an `nn.Module`, and nothing else."
    ),
    "refuses_the_inputs": later(
        "your program finished, but its model raised an error when it was given inputs of shape {inputs}, like those "
        "in `x`. Does your program reshape or convert `x` anywhere outside the model's `forward`?"
    ),
    "wrong_shape": later(
        "for inputs of shape {inputs}, your model gives {got}, and it should give a tensor of shape {shape}. Look at "
        "its last layer."
    ),
    "not_finite": later(
        "your model gives NaN or infinity. Print the loss at each step. If the very first is NaN, look for a division "
        "by zero in the data; if it grows first, look at the learning rate."
    ),
    "looks_up_examples": later(
        "your model looks its answers up among the training examples. That can be a fair baseline, but it is no "
        "trained network: what it knows should be in its parameters."
    ),
    "left_in_training_mode": later(
        "your model came back in training mode, so its dropout or batch norm still behaves as in training. In "
        "evaluation mode it scores {calm}. What is the last thing that your program does to it?"
    ),
    "no_better_than_constant": later(
        "your model is no better than one that ignores its input, which scores {constant}. Does the training loss "
        "fall at all, and is the model that you return the one that you trained?"
    ),
    "overfits": later(
        "your model scores {train} on its own training examples, and much worse on others. It is overfitting. Follow "
        "the loss on a validation set, and see what keeps that one falling."
    ),
    "underfits": later(
        "your model scores only {train} even on its own training examples, so it has not learned enough yet. Is the "
        "training loss still falling when you stop, and is the model large enough?"
    ),
    "short_of_the_mark": later(
        "your model has learned, and is a little short of the pass mark. On its own training examples it scores "
        "{train}. Change one thing at a time, and judge each change on a validation set."
    ),
}


def _way(score: float, start: float, end: float) -> float:
    """How far a score has come from `start`, which is 0, to `end`, which is 1."""
    return (score - start) / (end - start)


@dataclass(kw_only=True, repr=False, eq=False)
class ModelProject(Project):
    contest: Contest
    verify: Any = None

    def __post_init__(self) -> None:
        self.verify, self.mistakes = self._hold_contest, {**MISTAKES, **self.mistakes}
        self.without = (fit,)
        super().__post_init__()

    def _hold_contest(self, answer: Any) -> Result:
        data, watch = self.contest.data(), Watch(quiet=True)
        with watch:
            model = call(answer, **data.arguments).result
        try:
            with evaluating(_as_module(model)):
                train, calm = self._score_fairly(model, data)
        except Mistake as mistake:
            return self._failed(mistake, [repr(each) for each in watch.findings])
        outputs = outputs_of(model, data.held_out[0])
        score = self.contest.score(outputs, data.held_out[1])
        notes = [self._scoreboard(score, data)]
        with evaluating(model):
            notes += [self.contest.show(model, data)] if self.contest.show else []
            picture = _picture(*self.contest.draw(model, outputs, data)) if self.contest.draw else None
        notes += [repr(each) for each in watch.findings]
        if level := self.contest.level(score):
            if score != calm and any(module.training for module in model.modules()):
                text = later("Your model came back in training mode. After `model.eval()` it scores {calm}.")
                notes.append(tr(text, calm=self.contest.text(calm)))
            result = Result(self.name, "passed", "\n\n".join([self._praise(level), *notes]))
        else:
            wrong = self._examined(model, calm, data, watch) or self._diagnosis(outputs, calm, train, data)
            result = self._failed(wrong, notes)
        return replace(result, score=score, picture=picture)

    def _score_fairly(self, model: nn.Module, data: Data) -> tuple[float, float]:
        """Its scores on training examples and on the others. Raises Mistake if it cannot be given any."""
        x, y = (each[:: len(each) // 2000 + 1] for each in data.seen)
        train = self._score(model, x, y)
        if keeps_the_examples(model, *data.seen) or self._knows_only_exact_inputs(model, x, y, train, data):
            raise Mistake("looks_up_examples")
        if self.contest.refuse:
            self.contest.refuse(model, data)
        return train, self._score(model, *data.held_out)

    def _score(self, model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> float:
        few = x[:5]
        try:
            got, shape = outputs_of(model, few), self.contest.output_shape(few)
        except RuntimeError as error:
            raise Mistake("refuses_the_inputs", inputs=(*few.shape,)) from error
        if not isinstance(got, torch.Tensor) or got.shape != shape:
            other = tr("a value of type {kind}", kind=type(got).__name__)
            seen = (*got.shape,) if isinstance(got, torch.Tensor) else other
            raise Mistake("wrong_shape", inputs=(*few.shape,), got=seen, shape=shape)
        outputs = outputs_of(model, x)
        score = self.contest.score(outputs, y)
        if outputs.isnan().any() or not abs(score) < float("inf"):
            raise Mistake("not_finite")
        return score

    def _knows_only_exact_inputs(
        self, model: nn.Module, x: torch.Tensor, y: torch.Tensor, train: float, data: Data
    ) -> bool:
        """Whether a change in the fourth digit of the training examples costs it most of what it knows."""
        if not x.is_floating_point() or not self.contest.level(train):
            return False
        try:
            nudged = self.contest.score(outputs_of(model, x + 1e-4 * (x.abs() + x.std(dim=0))), y)
        except LookupError:
            return True
        return _way(nudged, data.constant, train) < 0.5

    def _examined(self, model: nn.Module, calm: float, data: Data, watch: Watch) -> Wrong | None:
        if not self.contest.examine or self.contest.level(calm):
            return None
        with evaluating(model):
            return self.contest.examine(model, data, {each.id for each in watch.findings})

    def _diagnosis(self, outputs: torch.Tensor, calm: float, train: float, data: Data) -> Wrong:
        contest = self.contest
        if contest.level(calm):
            return Mistake("left_in_training_mode", calm=contest.text(calm))
        if contest.diagnose and (wrong := contest.diagnose(outputs, data)):
            return wrong
        if contest.level(train) == len(contest.marks):
            return Mistake("overfits", train=contest.text(train))
        if _way(calm, data.constant, contest.marks[0]) < 0.1:
            return Mistake("no_better_than_constant", constant=contest.text(data.constant))
        return Mistake("short_of_the_mark" if contest.level(train) else "underfits", train=contest.text(train))

    def _scoreboard(self, score: float, data: Data) -> str:
        contest = self.contest
        rows = {tr("your model"): contest.text(score), tr(contest.baseline): contest.text(data.baseline)}
        for place, (name, mark) in enumerate(zip(_LEVELS, contest.marks)):
            rows[tr(name)] = contest.text(mark) + " ✓" * (place < contest.level(score))
        text = later("{measure}, on {n:,} examples that your program was not given:")
        return f"{tr(text, measure=contest.measure, n=len(data.held_out[0]))}\n\n{describe_all(rows)}"

    def _praise(self, level: int) -> str:
        if level == len(_LEVELS):
            return tr("passed, with the highest mark.")
        return tr("passed. The next mark is {mark}.", mark=self.contest.text(self.contest.marks[level]))


def _as_module(model: object) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise Mistake("not_a_module", kind=type(model).__name__)
    return model


def _picture(figure: Figure, description: str) -> Picture:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return Picture(buffer.getvalue(), description)
