"""An exercise: how its check is run, and how the outcome is worded."""

import inspect
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import torch

from course_tutor import catalog, comments, latest, open_notebook
from course_tutor.checking import bans, clock, inspection, slips
from course_tutor.checking.calls import Call
from course_tutor.checking.devices import cpu_for_gpu
from course_tutor.checking.slips import SLIPS, Slip
from course_tutor.checking.surroundings import surroundings
from course_tutor.checking.wrong import Mistake, Wrong, describe_all
from course_tutor.explanations import explain, skipped
from course_tutor.feedback import Note, Result, indented, see_section
from course_tutor.learner_code import learners_line
from course_tutor.workspace import records
from course_utils.language import later, shown, tr

_SAW = later("What the check saw: {text}")


@dataclass(kw_only=True, repr=False, eq=False)
class Exercise:
    reference: Any  # a right answer; the exercise takes its name
    verify: Callable[[Any], Result | None]  # raises Wrong or Mistake unless the answer is right
    section: str  # the heading, in the exercise's own chapter, of the section that teaches it
    mistakes: Mapping[str, str]  # id -> what was seen and where to look, with {fields} for a Mistake's values
    hints: Sequence[str]
    why: str  # why the reference works
    starter: Any = None  # for "find the bug": the faulty code that the chapter shows in place of a stub
    without: bans.Without = ()  # the built-ins that the statement says to do without
    counted: bool = True  # False for a worked example, which stays out of the learner's progress
    chapter: str = ""  # `Exercises.add` fills it in
    solutions_shown: ClassVar[bool] = True  # an assignment's set-up cell turns them off
    most_lines: ClassVar[int] = 60  # that an answer may print during its check
    _hints_shown: int = field(default=0, init=False)

    @property
    def name(self) -> str:
        return self.reference.__name__

    def __repr__(self) -> str:
        return tr('exercise("{name}"): use .check({name}), .hint() or .solution()', name=self.name)

    def check(self, answer: Any) -> Result:
        """Try your function or class on inputs of the check's own, and say what it does wrong."""
        latest.used = self
        # Trying the check on its own reference is fine. Taking that for one's answer is not.
        is_borrowed = answer is self.reference and sys._getframe(1).f_globals.get(self.name) is answer
        try:
            with self._reminder():
                result = self._failed(Slip("course_solution"), []) if is_borrowed else self.judge(answer)
        except KeyboardInterrupt as interrupt:
            self._interrupted(learners_line(interrupt)).show()
        else:
            result.show()
            if self.counted:
                records.record(result)
            return result
        raise _bare_interrupt()  # so that Run All stops, and a script too

    def hint(self, step: int | None = None) -> Note:
        """One more hint each time you ask. `hint(2)` shows the first two."""
        latest.used, count = self, len(self.hints)
        if step is not None and not (isinstance(step, int) and step >= 1):
            raise ValueError(tr("This exercise has hints 1 to {count}, and no hint {step!r}.", count=count, step=step))
        self._hints_shown = upto = min(step or self._hints_shown + 1, count)
        parts = [
            tr("Hint {number} of {count}. {text}", number=number, count=count, text=tr(text))
            for number, text in enumerate(self.hints[:upto], 1)
        ]
        if upto < count:
            parts.append(tr("Call `hint()` again for the next one."))
        elif self.solutions_shown:
            parts.append(tr('That was the last. `exercise("{name}").solution()` shows an answer.', name=self.name))
        else:
            parts.append(tr("That was the last."))
        return Note("\n\n".join(parts)).show()

    def solution(self) -> Note:
        """One right answer, and why it works."""
        latest.used = self
        if not self.solutions_shown:
            return Note(tr("Solutions are turned off in this assignment. {offer}", offer=self._offer_hint())).show()
        parts = []
        for name, source in self._listings().items():
            parts += [tr("One way to write `{name}`:", name=name), indented(source)]
        return Note("\n\n".join([*parts, tr(self.why)])).show()

    def _listings(self) -> dict[str, str]:
        return {self.name: comments.rewrite(self.solution_source(), tr)}

    def solution_source(self) -> str:
        """The reference as a cell that a learner could run."""
        return inspection.standalone_source(self.reference)

    def judge(self, answer: Any, seed: int = 0) -> Result:
        """Like `check`, but shows and records nothing."""
        if self._is_untouched(answer):
            return self._not_attempted()
        with surroundings(seed, self.most_lines) as (calls, notes), cpu_for_gpu(answer):
            try:
                with bans.enforced(answer, self.reference, self.without) as guarded:
                    result = self._run(guarded)
            except (Exception, SystemExit) as error:
                return self._refused(answer, error, calls, notes)
        if result is None:
            result = Result(self.name, "passed", tr("correct."))
        return replace(result, message="\n\n".join([result.message, *notes]))

    def _reminder(self) -> AbstractContextManager[None]:
        return clock.reminder(self.name)

    def _run(self, answer: Any) -> Result | None:
        self._verify_signature(answer)
        self.verify(answer)
        return None

    def _is_untouched(self, answer: Any) -> bool:
        if self.starter is not None and inspection.fingerprint(answer) == inspection.fingerprint(self.starter):
            return True
        return inspection.is_empty(answer)

    def _verify_signature(self, answer: Any) -> None:
        if not callable(answer) or (inspect.isclass(self.reference) and isinstance(answer, torch.nn.Module)):
            text = later(
                "the check got a value of type `{kind}`. Pass `{name}` itself, with no brackets after it: "
                "`.check({name})`."
            )
            raise Wrong(text, kind=type(answer).__name__, name=self.name)
        parameters = inspect.signature(self.reference).parameters
        try:
            inspect.signature(answer).bind(*parameters)
        except ValueError:  # a built-in, whose signature cannot be read
            return
        except TypeError:
            raise Wrong("it must take the arguments `({names})`.", names=", ".join(parameters)) from None

    def _not_attempted(self) -> Result:
        if self.starter:
            text = later(
                "not attempted yet. Find the bug and mend it in the cell above, run that cell, then this one. {offer}"
            )
        else:
            text = later(
                "not attempted yet. Write your answer in the cell above, run that cell, then this one. {offer}"
            )
        return Result(self.name, "not_attempted", tr(text, offer=self._offer_hint()))

    def _offer_hint(self) -> str:
        return tr('For a hint, run `exercise("{name}").hint()`.', name=self.name)

    def _interrupted(self, line: str | None) -> Result:
        if line is None:
            return Result(self.name, "not_attempted", tr("the check was stopped before it had a result."))
        advice = tr("If that line is in a loop, what makes the loop end, and does that change from round to round?")
        return Result(self.name, "failed", "\n\n".join([tr("it was stopped here:"), indented(line), advice]))

    def _refused(self, answer: Any, error: BaseException, calls: list[Call], notes: list[str]) -> Result:
        """Looks for a slip that any exercise can have, and words the failure with it."""
        if isinstance(error, Slip):
            return self._failed(error, notes)
        if inspection.is_placeholder(error):
            left = slips.placeholder_left(answer, error)
            return self._failed(left, notes) if left else self._not_attempted()
        unnamed_crash = None if isinstance(error, Mistake) else _crash_behind(error)
        slip = slips.find(answer, self.reference, calls, unnamed_crash)
        if name := slips.undefined_name(answer, _crash_behind(error)):
            cell = (
                open_notebook.first_definition(name, self.chapter) if self.chapter in catalog.chapter_names() else None
            )
            if cell and cell.names[name]:
                texts = tr("it cannot be checked yet."), skipped.why_missing(name, cell), tr(skipped.RUN_ABOVE)
                return Result(self.name, "not_attempted", " ".join(texts), "name_not_defined")
            if not (cell and slip and slip.id == "notebook_variable"):
                slip = Slip("name_not_defined", name=name)
            slip.__cause__, error = _crash_behind(error), slip
        return self._failed(error, notes, slip)

    def _failed(self, error: BaseException, notes: list[str], slip: Slip | None = None) -> Result:
        crash = _crash_behind(error)
        line = learners_line(crash) if crash else None
        if isinstance(error, Wrong):
            wrong = error
        else:
            wrong = Wrong("it raised an error." if line else "the check could not use what your answer gave it.")
        named = wrong.id if isinstance(wrong, Mistake) else None
        if slip is None or slip is wrong or (slip.id in slips.WEAK and (crash or named)):
            parts, mistake = self._words(wrong), named
        elif slip.id in slips.UNSURE:
            parts, mistake = [*self._words(slip), tr(_SAW, text=self._words(wrong)[0])], named
        else:  # it spoils any result, so a likeness to some other mistake's is chance
            parts, mistake = self._words(slip), slip.id
        if crash:
            problem = textwrap.fill(textwrap.shorten(f"{type(crash).__name__}: {crash}", 500), 100)
            parts.append(indented(f"{line}\n{problem}" if line else problem))
        other_data = slip.values["name"] if slip and slip.id in slips.WRONG_DATA else None
        if wrong.details and other_data not in wrong.details:  # the check's value is not the notebook's of that name
            parts.append(describe_all(wrong.details))
        if crash and line and not other_data and (note := explain(crash)) and note.id != "cell-not-run":
            parts.append(repr(note))
        pointer = [see_section(self.chapter, self.section)] if self.chapter else []
        if pointer and parts[-1].endswith(pointer[0]):
            pointer = []
        parts += [*notes, " ".join([*pointer, self._offer_hint()])]
        return Result(self.name, "failed", "\n\n".join(parts), mistake)

    def _words(self, wrong: Wrong) -> list[str]:
        """Its sentence, and the learner's line if it has one."""
        table = SLIPS if isinstance(wrong, Slip) else self.mistakes
        text = tr(table[wrong.id] if isinstance(wrong, Mistake) else wrong.text)
        sentence = text.format(**{name: shown(value) for name, value in wrong.values.items()})
        return [sentence, indented(wrong.line)] if isinstance(wrong, Slip) and wrong.line else [sentence]


class Exercises(list[Exercise]):
    """A chapter's exercises, in order."""

    def __init__(self, chapter: str) -> None:
        self.chapter = chapter

    def add(self, kind: type[Exercise] = Exercise, /, **fields: Any) -> None:
        """Takes the fields of `Exercise`, or of the `kind` of it."""
        self.append(kind(chapter=self.chapter, **fields))


def _crash_behind(error: BaseException) -> BaseException | None:
    return error.__cause__ if isinstance(error, Wrong) else error


def _bare_interrupt() -> KeyboardInterrupt:
    interrupt: Any = KeyboardInterrupt()
    interrupt._render_traceback_ = lambda: ["KeyboardInterrupt"]  # IPython shows this in place of the course's frames
    return interrupt
