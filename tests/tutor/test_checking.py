"""What a learner is told by `check`, `hint` and `solution`, whatever the exercise."""

import code
import dis
import functools
import sys
import types
import warnings

import pytest
import torch

from course_tutor import catalog, exercise, hint, latest, solution
from course_tutor.checking import difference, inspection

fahrenheit = exercise("to_fahrenheit")


def test_exercise_names_are_unique():
    names = [each.name for chapter in catalog.chapter_names() for each in catalog.chapter_exercises(chapter)]
    assert len(names) == len(set(names))


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'flat_copy'"):
        exercise("flatcopy")
    with pytest.raises(TypeError, match="in quotes"):
        exercise(len)


def test_a_stub_in_any_form_is_not_attempted():
    def raises(celsius):
        raise NotImplementedError("later")

    def passes(celsius):
        """To do."""

    def dots(celsius): ...

    for stub in (raises, passes, dots):
        result = fahrenheit.check(stub)
        assert (result.status, result.mistake, bool(result)) == ("not_attempted", None, False)


def test_a_starter_is_known_wherever_a_release_of_python_puts_get_iter():
    def starter(rows):
        return sum(row for row in rows)

    def without_get_iter(compiled):
        steps = bytearray(compiled.co_code)
        steps[::2] = steps[::2].replace(bytes([dis.opmap["GET_ITER"]]), bytes([dis.opmap["NOP"]]))
        inner = tuple(without_get_iter(each) if type(each) is types.CodeType else each for each in compiled.co_consts)
        return compiled.replace(co_code=bytes(steps), co_consts=inner)

    cached = types.FunctionType(without_get_iter(starter.__code__), {})
    assert cached.__code__ != starter.__code__
    assert inspection.fingerprint(cached) == inspection.fingerprint(starter)
    assert inspection.fingerprint(cached) != inspection.fingerprint(lambda rows: sum(-row for row in rows))


def test_torchs_own_not_implemented_error_is_a_failure():
    assert fahrenheit.check(lambda celsius: torch.nn.Module()(celsius)).status == "failed"


def test_a_crash_shows_the_learners_line_and_not_ours():
    def answer(celsius):
        return torch.nn.functional.linear(celsius, torch.ones(7, 7))

    message = fahrenheit.check(answer).message
    assert "in answer:  return torch.nn.functional.linear(celsius, torch.ones(7, 7))" in message
    assert "RuntimeError" in message
    assert "engine.py" not in message and "checking.py" not in message


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (torch.ones(3), "with no brackets"),
        (lambda: 1, "must take the arguments `(celsius)`"),
        (lambda celsius: celsius.sum().item() and None, "Is a `return` missing?"),
        (lambda celsius: (celsius * 1.8 + 32)[None], "the shape should be (3,), and it is (1, 3)"),
        (lambda celsius: celsius.double() * 1.8 + 32, "the dtype should be `torch.float32`"),
        (lambda celsius: celsius * 2 + 32, "at [1] there should be 68, and there is 72"),
        (lambda celsius: celsius.mul_(1.8).add_(32), "changed its input `celsius`"),
        (lambda celsius: __import__("sys").exit(), "SystemExit"),
    ],
)
def test_a_wrong_answer_with_no_known_symptom_is_described(answer, words):
    result = fahrenheit.check(answer)
    assert (result.status, result.mistake) == ("failed", None)
    assert words in result.message


def test_any_callable_can_be_an_answer():
    class Converter:
        def __call__(self, degrees, *, scale=1.8):
            return degrees * scale + 32

    assert fahrenheit.check(Converter())
    assert fahrenheit.check(functools.partial(torch.add, torch.tensor(32.0), alpha=1.8))


def test_a_warning_is_passed_on_in_the_message_and_not_on_stderr(recwarn):
    def answer(celsius):
        warnings.warn("old spelling", stacklevel=1)
        return celsius * 1.8 + 32

    assert "old spelling" in fahrenheit.check(answer).message
    assert not recwarn


def test_the_notebooks_settings_do_not_reach_the_check_and_survive_it():
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            assert exercise("own_tensor").check(exercise("own_tensor").reference)
            assert not torch.is_grad_enabled()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_learners_text_stays_text():
    def answer(celsius):
        raise ValueError("<script>alert(1)</script> {braces} `<b>`")

    result = fahrenheit.check(answer)
    assert "<script>alert(1)</script> {braces}" in repr(result)
    assert "<script>" not in result._repr_html_() and "<b>" not in result._repr_html_()


def test_hints_come_one_at_a_time():
    item = exercise("slot_of")
    assert item.hints[1] not in item.hint(1).message
    assert item.hints[1] in item.hint().message
    assert "solution()" in item.hint().message
    assert item.hint().message == item.hint(3).message
    assert item.hint(99).message == item.hint(3).message
    with pytest.raises(ValueError, match="hints 1 to 3"):
        item.hint(0)


def test_in_a_script_each_shows_once_and_is_returned(capsys):
    for shown in (fahrenheit.check(lambda celsius: celsius), fahrenheit.hint(1), fahrenheit.solution()):
        assert shown.message
    lines = capsys.readouterr().out.splitlines()
    assert [sum(line.startswith(start) for line in lines) for start in ("✗", "Hint 1", "One way")] == [1, 1, 1]


def test_pythons_own_prompt_does_not_show_it_again(capsys, monkeypatch):
    monkeypatch.setattr(sys, "displayhook", sys.__displayhook__)
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    console = code.InteractiveConsole({"item": fahrenheit})
    for line in ("item.hint(1)", "1 + 1"):
        console.push(line)
    shown = capsys.readouterr().out
    assert shown.count("Hint 1") == 1 and shown.endswith("2\n")


def test_a_bare_hint_goes_to_the_exercise_that_was_checked_last(capsys, monkeypatch):
    monkeypatch.setattr(latest, "used", None)
    assert "Which exercise?" in hint().message and "Which exercise?" in solution().message
    fahrenheit.check(lambda celsius: celsius)
    assert fahrenheit.hints[0] in hint(1).message and "For `to_fahrenheit`" in capsys.readouterr().out
    assert "def to_fahrenheit" in solution().message and "def flat_copy" in solution("flat_copy").message
    assert exercise("slot_of").hints[0] in hint("slot_of").message


def test_an_error_inside_an_answer_gets_the_note_that_it_would_get_in_a_cell():
    def answer(celsius):
        return torch.nn.Linear(7, 1)(celsius)

    assert "Set its `in_features` to 3" in fahrenheit.check(answer).message


@pytest.mark.parametrize("flood", ["x\n" * 100_000, "x" * 1_000_000], ids=["lines", "one line"])
def test_what_an_answer_prints_is_capped(flood, capsys):
    def answer(celsius):
        print("first")
        print(flood)
        print(flood, file=sys.stderr)
        return celsius * 1.8 + 32

    assert fahrenheit.check(answer)
    out, err = capsys.readouterr()
    assert out.startswith("first\n") and out.count("left out") == 1 and out.endswith("correct.\n")
    assert len(out) < 7000 and len(err) < 7000


def test_a_check_runs_on_the_cpu_whatever_the_default_device():
    with torch.device("meta"):
        assert fahrenheit.check(lambda celsius: celsius * torch.tensor(1.8) + 32)
        assert torch.empty(1).is_meta


def test_a_solution_has_its_imports_and_no_annotations():
    message = exercise("flat_copy").solution().message
    assert "    import torch\n" in message
    assert "    def flat_copy(x):\n" in message


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        (torch.zeros(1), torch.zeros(3), False),
        (torch.tensor([torch.nan]), torch.zeros(1), False),
        (torch.tensor([2**53 + 1]), torch.tensor([2**53]), False),
        (torch.tensor(1.0), 1.0, False),
        (True, 1, False),
        ([1.0, 2.0], (1.0, 2.0), True),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        (1, 1.0, True),
    ],
)
def test_comparison(actual, expected, same):
    assert (difference(actual, expected) is None) == same
