"""Chapter 15's exercises. Exports are of tiny models, and run in the learner's own process."""

import copy
import math
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from course_tutor.checking import Exercises, Mistake, Wrong, call, matches
from course_utils.language import later

EXERCISES = Exercises("15_deployment")


class PhotoFront(nn.Module):
    def __init__(self, mean: torch.Tensor, std: torch.Tensor) -> None:
        super().__init__()
        self.mean = nn.Buffer(mean)  # short for register_buffer
        self.std = nn.Buffer(std)

    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        standardised = (photos / 255 - self.mean) / self.std
        return standardised.permute(0, 3, 1, 2)


def _verify_photo_front(answer: Any) -> None:
    for shape in [(1, 2, 4, 3), (2, 3, 3, 3), (3, 5, 2, 1)]:
        mean, std = torch.rand(shape[-1]), torch.rand(shape[-1]) + 0.1
        built = call(answer, mean=mean, std=std)
        front = built.result
        if not isinstance(front, nn.Module):
            built.fail(Wrong("it should be a subclass of `nn.Module`."))
        if not {"mean", "std"} <= set(dict(front.named_buffers())) & set(front.state_dict()):
            built.fail(Mistake("not_buffers"))
        photos = torch.randint(256, shape, dtype=torch.uint8)
        made = call(front, photos=photos, crashes={"wrong_dimension": "must match the size"})
        made.inputs |= built.inputs
        right = PhotoFront(mean, std)
        expected = right(photos)
        known = {
            "not_divided": right(photos * 255.0),
            "reshaped": expected.permute(0, 2, 3, 1).reshape(expected.shape),
            "sides_swapped": expected.mT,
        }
        made.expect(expected, known)


EXERCISES.add(
    reference=PhotoFront,
    verify=_verify_photo_front,
    section="A model is more than its weights",
    mistakes={
        "not_buffers": "`mean` and `std` are not both buffers in its state dict. They must be saved and moved "
        "with the model, and never trained.",
        "wrong_dimension": "the statistics do not line up with the channels. With which dimension does "
        "broadcasting match a vector?",
        "not_divided": "the bytes were standardised as they are, but `mean` and `std` are for values from 0 to 1.",
        "reshaped": "the shape is right, but the pixels are scrambled. A reshape keeps the order of the numbers, "
        "and moves no dimension.",
        "sides_swapped": "the channels are in the right place, but height and width have changed places.",
    },
    hints=[
        "`Reader` shows how to keep the two vectors. Is it easier to standardise before or after moving channels?",
        "While the channels come last, the vectors broadcast as they are. Finish with `permute`.",
    ],
    why="Dividing bytes by 255 gives `float32`, and broadcasting matches the vectors with the last dimension. As "
    "buffers they travel in the state dict and in any export, so the caller needs to know nothing about them.",
)


def export_for_serving(model: nn.Module, example: torch.Tensor) -> torch.export.ExportedProgram:
    model.eval()
    doubled = torch.cat([example, example])
    return torch.export.export(model, (doubled,), dynamic_shapes=({0: torch.export.Dim("batch")},))


def _verify_export_for_serving(answer: Any) -> None:
    cases = [
        (nn.Sequential(nn.Linear(4, 6), nn.Dropout()), torch.randn(3, 4)),
        (nn.Conv1d(2, 3, 2).double().eval(), torch.randn(1, 2, 5).double()),
    ]
    for model, example in cases:
        crashes = {"one_row_example": "(?i)specialized"} if len(example) == 1 else {}
        made = call(answer, model=model, example=example, crashes=crashes)
        if not isinstance(made.result, torch.export.ExportedProgram):
            made.fail(Mistake("not_a_program", got=type(made.result).__name__))
        served, eager = made.result.module(), copy.deepcopy(model).eval()
        for rows in (5, 1, 2, 3000):
            x = torch.randn(rows, *example.shape[1:], dtype=example.dtype)
            ran = call(served, x=x, allow=(AssertionError, RuntimeError))
            if ran.error:
                made.fail(Mistake("fixed_batch", rows=rows).showing(**{later("error"): str(ran.error)}))
            if isinstance(ran.result, torch.Tensor) and not matches(served(x), ran.result.detach()):
                made.fail(Mistake("training_mode"))
            ran.expect(eager(x).detach())


EXERCISES.add(
    reference=export_for_serving,
    verify=_verify_export_for_serving,
    section="Recording the computation",
    mistakes={
        "not_a_program": "its result has the type `{got}`. It should return the `ExportedProgram`, which can be saved.",
        "fixed_batch": "the program refuses a batch of size {rows}. Which sizes did export take as fixed?",
        "training_mode": "the program gives two different answers for one input. In which mode was it recorded?",
        "one_row_example": "export will not generalise from a batch of one. Do the example's values "
        "matter, or only its shape and dtype?",
    },
    hints=[
        "Three things are settled at the moment of recording: the mode, the sizes, and which sizes may vary.",
        "Call `eval()`, make the example longer with `torch.cat`, and pass `dynamic_shapes`.",
    ],
    why="Export looks only at the example's shape and dtype, so repeating it is harmless, and gets away "
    "from the special size 1. The mode cannot be changed afterwards, so `eval()` comes first.",
)


def undo_negatives(scans: torch.Tensor) -> torch.Tensor:
    is_negative = scans.float().mean(dim=(1, 2), keepdim=True) > 128
    return torch.where(is_negative, 255 - scans, scans)


def _faulty_undo_negatives(scans: torch.Tensor) -> torch.Tensor:
    is_negative = scans.float().mean() > 128
    return torch.where(is_negative, 255 - scans, scans)


class _NoValuesInPython(TorchFunctionMode):
    """Refuses what export cannot record, without the seconds that exporting takes."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("__bool__", "numpy"):
            raise RuntimeError("Python asked for a value that export would not have.")
        return func(*args, **(kwargs or {}))


def _verify_undo_negatives(answer: Any) -> None:
    cases = [
        torch.tensor([[[0, 200, 10], [0, 250, 200]], [[255, 55, 245], [255, 5, 55]]]),
        torch.tensor([[[128, 128]], [[128, 129]], [[0, 255]]]),
        torch.randint(256, (9, 3, 4)),
        torch.full((1, 2, 2), 255),
    ]
    for scans in (case.to(torch.uint8) for case in cases):
        made = call(answer, scans=scans, crashes={"not_lined_up": "must match the size"})
        known = {"whole_batch": _faulty_undo_negatives(scans)}
        for id, dim in {"by_rows": 2, "by_columns": 1}.items():
            known[id] = torch.where(scans.float().mean(dim, keepdim=True) > 128, 255 - scans, scans)
        made.expect(undo_negatives(scans), known)
        made.expect_inputs_unchanged()
    with _NoValuesInPython():
        call(lambda: answer(scans), crashes={"cannot_be_exported": "export would not have"})


EXERCISES.add(
    reference=undo_negatives,
    starter=_faulty_undo_negatives,
    verify=_verify_undo_negatives,
    section="Recording the computation",
    mistakes={
        "whole_batch": "all the scans of a batch are treated alike, so a scan's result depends on its neighbours.",
        "cannot_be_exported": "the result is right, but Python makes a decision from the values, so it cannot be "
        "exported.",
        "by_rows": "it decides for each row of pixels, and should decide for each whole scan.",
        "by_columns": "it decides for each column of pixels, and should decide for each whole scan.",
        "not_lined_up": "the decisions do not line up with the scans. Which shape broadcasts against "
        "`(batch, height, width)` with one value for each scan?",
    },
    hints=[
        "Try a batch of one ordinary scan and one negative. What is the shape of `is_negative`?",
        "Take the mean over height and width only, and keep those two dimensions.",
    ],
    why="A mean without `dim` runs over the batch too, which no test with one scan can show. In a deployed model, "
    "a scan's answer should not depend on which others happen to arrive with it.",
)


def safe_to_ship(old: torch.Tensor, new: torch.Tensor, tolerance: float) -> bool:
    if new.shape != old.shape:
        return False
    close = ((new - old).abs() <= tolerance).all()
    same_class = (new.argmax(dim=1) == old.argmax(dim=1)).all()
    return bool(close and same_class)


def _verify_safe_to_ship(answer: Any) -> None:
    old = torch.tensor([[0.5, 0.4375, 0.0625], [0.125, 0.125, 0.75]])

    def changed(row: int, column: int, value: float) -> torch.Tensor:
        new = old.clone()
        new[row, column] = value
        return new

    cases = [
        (old, old, 0.0, ""),
        (old, changed(1, 0, 0.1875), 0.125, ""),
        (old, changed(1, 0, 0.25), 0.125, ""),
        (old, changed(1, 0, 0.5625), 0.5, ""),
        (old, changed(0, 2, 0.25), 0.25, ""),
        (old, changed(1, 2, 1.0), 0.125, "gap_missed"),
        (old, changed(1, 2, 0.5), 0.125, "gap_missed"),
        (old, changed(0, 1, 0.53125), 0.125, "class_changed"),
        (old, changed(1, 2, math.nan), 0.125, "nan_passed"),  # argmax picks the nan, so the class is the same
        (old + 4096, changed(1, 0, 0.15625) + 4096, 0.0, "relative_tolerance"),
        (old[[0, 0]], old[:1], 0.125, "shapes_differ"),
        (old, old[:, :2], 0.125, "shapes_differ"),
    ]
    for before, after, tolerance, id in cases:
        crashes = {"shapes_differ": "must match the size"}
        made = call(answer, old=before, new=after, tolerance=tolerance, crashes=crashes)
        made.expect(safe_to_ship(before, after, tolerance), {id: True} if id else {})


EXERCISES.add(
    reference=safe_to_ship,
    verify=_verify_safe_to_ship,
    section="Without PyTorch",
    mistakes={
        "gap_missed": "it accepts a number that is too far off. Does it look at every gap, in both directions?",
        "relative_tolerance": "it accepts too large a gap between large numbers. `allclose` adds a relative "
        "tolerance, `rtol`, unless you set that to 0.",
        "class_changed": "it accepts an example that now gets another class. A small gap can decide a close race.",
        "nan_passed": "it accepts a `nan`. What does any comparison with `nan` give?",
        "shapes_differ": "outputs of another shape should give `False`. Subtracting them broadcasts, or raises an "
        "error.",
    },
    hints=[
        "There are three conditions. Which must be tested before the others can be?",
        "Compare the shapes first. Then ask whether all gaps are `<=` the tolerance, not whether any is above it.",
    ],
    why="It asks for proof that each gap is small, which a `nan` cannot give. The classes need their own test, "
    "because a gap within any tolerance can still swap two probabilities that were nearly equal.",
)


def quantize_groups(weight: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    groups = weight.unflatten(1, (-1, size))  # (rows, groups, size)
    largest = groups.abs().amax(dim=2)
    scales = torch.where(largest == 0, 1.0, largest / 7)
    codes = (groups / scales[:, :, None]).round().to(torch.int8)
    return codes.flatten(1), scales


def _verify_quantize_groups(answer: Any) -> None:
    cases = [
        (torch.tensor([[0.7, 0.29, 14.0, -5.6]]), 2),
        (torch.tensor([[-0.7, 0.1, 0.2, 0.3, -2.1, 0.9], [7.0, 1.0, -2.0, -1.4, -0.2, -0.4]]), 3),
        (torch.tensor([[0.0, 0.0, 7.0, 1.0], [1.0, -0.3, 0.0, 0.0]]), 2),
        (torch.randn(3, 20) * 1e-4, 4),
        (torch.randn(2, 5) * 100, 5),
    ]
    for weight, size in cases:
        made = call(answer, weight=weight, size=size)
        codes, scales = quantize_groups(weight, size)
        groups = weight.unflatten(1, (-1, size))
        if isinstance(made.result, tuple | list) and len(made.result) == 2:
            theirs = made.result[1]
            if not matches(theirs, scales, atol=0):
                if matches(theirs, groups.abs().amax(dim=2) / 7, atol=1e-7):
                    made.fail(Mistake("zero_scale").showing(**{later("your scales"): theirs}))
                if matches(theirs, groups.amax(dim=2) / 7, atol=0):
                    made.fail(Mistake("sign_ignored").showing(expected=scales, yours=theirs))
        truncated = (groups / scales[:, :, None]).to(torch.int8).flatten(1)
        made.expect((codes, scales), {"truncated": (truncated, scales)}, atol=0)
        made.expect_inputs_unchanged()


EXERCISES.add(
    reference=quantize_groups,
    verify=_verify_quantize_groups,
    section="One byte for each weight",
    mistakes={
        "truncated": "the scales are right, but some codes are one step too near zero. What does a cast to an "
        "integer dtype do with 2.9?",
        "sign_ignored": "a scale follows its group's largest value, but a negative weight can be further from 0.",
        "zero_scale": "a group of zeros has a scale of 0, or next to it. The statement asks for 1.",
    },
    hints=[
        "Give the groups a dimension of their own, and the rest is like `quantize`.",
        "Reshape to `(rows, groups, size)`, reduce the last dimension, and mend zero scales with `torch.where`.",
    ],
    why="With the groups in their own dimension, one reduction finds all the scales. An outlier now coarsens only "
    "its own group. The price is one float for each group, so groups cannot be very small.",
)


def pack_codes(codes: torch.Tensor) -> torch.Tensor:
    even = nn.functional.pad(codes, (0, codes.shape[1] % 2))
    shifted = (even + 8).to(torch.uint8)
    return 16 * shifted[:, ::2] + shifted[:, 1::2]


def _verify_pack_codes(answer: Any) -> None:
    cases = [torch.tensor([[7, -7, 1, 2]]), torch.tensor([[7, -7, 1]])]
    cases += [torch.randint(-7, 8, shape) for shape in [(3, 8), (4, 5), (2, 1)]]
    for codes in (case.to(torch.int8) for case in cases):
        made, expected = call(answer, codes=codes), pack_codes(codes)
        known = {"signed_bytes": expected.to(torch.int8), "swapped": expected % 16 * 16 + expected // 16}
        if codes.shape[1] % 2:
            known["padded_late"] = torch.cat([expected[:, :-1], expected[:, -1:] - 8], dim=1)
        made.expect(expected, known)
        made.expect_inputs_unchanged()


EXERCISES.add(
    reference=pack_codes,
    verify=_verify_pack_codes,
    section="One byte for each weight",
    mistakes={
        "signed_bytes": "the result is `int8`, in which anything above 127 wraps round to a negative number.",
        "swapped": "the two codes of each pair have changed places. The first is the one to multiply by 16.",
        "padded_late": "the last byte of an odd row is 8 too small. The extra code is 0 *before* 8 is added.",
    },
    hints=[
        "Slices with a step can take the first of every pair, and the second.",
        "Add a column of zeros if needed, add 8, cast to `uint8`, and combine `[:, ::2]` with `[:, 1::2]`.",
    ],
    why="A shifted code fits in four bits, and multiplying by 16 moves it to the upper four of a byte. "
    "`byte // 16 - 8` and `byte % 16 - 8` give the pair back, so the matrix takes an eighth of its `float32` size.",
)
