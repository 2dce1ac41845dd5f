"""Running a reference and its mistakes on an exercise's inputs, and noting what they give."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from course_tutor.checking import Call, Exercise, Wrong, matches
from course_tutor.checking.clock import OutOfTime, time_limit
from course_tutor.checking.surroundings import surroundings
from course_tutor.teaching.limits import Limits
from course_tutor.teaching.quizzes.declaring import Arguments, Declared, Fault
from course_tutor.teaching.quizzes.literals import NotData, literal, remade
from course_tutor.teaching.quizzes.sheet import Case, run_case
from course_utils.language import later

_SEEDS = (0, 1, 2)
_TAKEN_LABELS = ("crashes", "allow")  # `call` has parameters of these names


@contextmanager
def in_time(name: str, line: int) -> Iterator[None]:
    try:
        with time_limit(Limits.seconds):
            yield
    except OutOfTime:
        text = later("`{name}` was stopped after {seconds:g} seconds, which is all that a student's answer gets.")
        raise Fault(text, line, name=name, seconds=Limits.seconds) from None


@contextmanager
def as_data(line: int) -> Iterator[None]:
    try:
        yield
    except NotData as error:
        text = later(
            "a value of type `{kind}` cannot be stored. "
            "Inputs, defaults and results are tensors, arrays, numbers and texts, or "
            "lists, tuples, sets and dicts of these. A `trial` can build anything else, or take it apart."
        )
        raise Fault(text, line, kind=error.kind) from None


def record(declared: Declared, trial: Any) -> tuple[list[Case], list[Case]]:
    """The examples and the hidden cases, each with its expected result and the mistakes that first show on it."""
    examples, hidden = (
        [(made, each.line) for each in given for made in _cases(declared, each)]
        for given in (declared.examples, declared.hidden)
    )
    shown = [literal(case.inputs) for case, _ in examples if case.asks != "parameters"]
    for case, line in hidden:
        if case.inputs and case.asks != "parameters" and literal(case.inputs) in shown:
            raise Fault(later("this hidden input of `{name}` is also an example."), line, name=declared.name)
    cases = [case for case, _ in examples + hidden]
    for case, line in examples + hidden:
        case.expected = _expected(declared, case, trial, line)
    if all(case.expected is None for case in cases):
        text = later("`{name}` gives `None` on every input. Is a `return` missing?")
        raise Fault(text, declared.line, name=declared.trial.__name__ if trial else declared.name)
    _widen_integers(cases)
    for wrong in declared.mistakes:
        with in_time(wrong.__name__, declared.line), as_data(declared.line):
            _note_mistake(declared, wrong, cases, trial)
    return cases[: len(examples)], cases[len(examples) :]


def _cases(declared: Declared, given: Arguments) -> list[Case]:
    """A module gives two: first its parameters must be right, and then its output."""
    reference, name = declared.reference, declared.name
    is_module = inspect.isclass(reference) and issubclass(reference, torch.nn.Module) and not declared.trial
    if is_module and not given.then:
        text = later("`{name}` is a module, so write `case(...).forward(...)`: what builds it, then what it is given.")
        raise Fault(text, given.line, name=name)
    if given.then and not is_module:
        raise Fault(later("`.forward(...)` is only for an `nn.Module` that has no `trial`."), given.line)
    case = Case({})
    with as_data(given.line):
        _add_inputs(case, given, declared.trial or reference, skip=int(bool(declared.trial)))
        if not given.then:
            return [case]
        parameters = Case(dict(case.inputs), keywords=case.keywords, asks="parameters")
        case.asks, case.forward = "output", _add_inputs(case, given.then, reference.forward, skip=1)
    return [parameters, case]


def _add_inputs(case: Case, given: Arguments, function: Any, skip: int) -> list[str]:
    """Returns their labels."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names += [f"args[{extra}]" for extra in range(len(given.args))]
    labels = []
    for label, value in [*zip(names, given.args), *given.kwargs.items()]:
        while label in case.inputs or label in _TAKEN_LABELS:
            label += " "
        case.inputs[label] = remade(value)
        labels.append(label)
    case.keywords = [*case.keywords, *labels[len(given.args) :]]
    return labels


def _run(answer: Any, case: Case, trial: Any, seed: int = 0) -> Call:
    """A crash is kept in `.error`."""
    with surroundings(seed, Exercise.most_lines):
        try:
            return run_case(answer, case, trial)
        except Exception as error:
            crash = error.__cause__ if isinstance(error, Wrong) else error
            return Call(case.inputs, {}, error=crash)  # type: ignore[arg-type]


def _expected(declared: Declared, case: Case, trial: Any, line: int) -> Any:
    results = []
    for seed in _SEEDS:
        with in_time(declared.name, line):
            made = _run(declared.reference, case, trial, seed)
        if made.error:
            raise Fault(later("`{name}` fails on this input."), line, name=declared.name) from made.error
        with as_data(line):
            results.append(_stored(made.result))
    if not all(matches(each, results[0], declared.rtol, declared.atol) for each in results[1:]):
        text = later(
            "`{name}` gives another result each time on this input, so a right answer could fail. Pass the random "
            "numbers in as an input, or have a `trial` return something that is not left to chance."
        )
        raise Fault(text, line, name=declared.name)
    return results[0]


def _note_mistake(declared: Declared, wrong: Any, cases: list[Case], trial: Any) -> None:
    """Only at its first failure: an answer that has passed that case does not have this mistake."""
    for case in cases:
        made = _run(wrong, Case(case.inputs, None, case.keywords, case.asks, case.forward), trial)
        if isinstance(made.error, NameError):  # a slip in the file, which no student will repeat
            raise Fault(later("`{name}` cannot be run."), declared.line, name=wrong.__name__) from made.error
        if made.error:
            case.crashes[wrong.__name__] = f"{type(made.error).__name__}: {made.error}"
            return
        if not matches(made.result, case.expected, declared.rtol, declared.atol):
            case.results[wrong.__name__] = _stored(made.result)
            return


def _stored(result: Any) -> Any:
    def bare(_: object, value: Any) -> Any:
        return value.detach().contiguous() if isinstance(value, torch.Tensor) else value

    return remade(_mapped(result, bare))


def _widen_integers(cases: list[Case]) -> None:
    """Where the reference gives 2.5 for one input and 0 for another, as `sum` does, an answer may give 0.0."""
    kinds: set[tuple[tuple, type]] = set()
    for case in cases:
        _mapped(case.expected, lambda place, value: kinds.add((place, type(value))))
    floats = {place for place, kind in kinds if kind is float}
    for case in cases:
        if case.asks != "parameters":
            case.expected = _mapped(case.expected, lambda at, x: float(x) if type(x) is int and at in floats else x)


def _mapped(value: Any, change: Callable[[tuple, Any], Any], place: tuple = ()) -> Any:
    """A result with `change(place, part)` for each of its parts. All the items of a list have one place."""
    if isinstance(value, list):
        return [_mapped(item, change, (*place, ...)) for item in value]
    if isinstance(value, tuple):
        return tuple(_mapped(item, change, (*place, index)) for index, item in enumerate(value))
    if isinstance(value, Mapping):
        return {key: _mapped(item, change, (*place, key)) for key, item in value.items()}
    return change(place, value)
