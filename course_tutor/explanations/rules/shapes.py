"""Reshaping, joining, and axes that are not there."""

import ast
import math
import re

from course_tutor.explanations import sections
from course_tutor.explanations.rule import EARLY, Rules, Verdict
from course_tutor.explanations.rules.clues import torch_was_called
from course_tutor.explanations.scene import Scene
from course_tutor.explanations.values import Facts, attribute, is_a, items, tensor
from course_utils.language import later, tr

TITLE = later("Reshaping, joining and axes")
_VIEW = r"shape '(?P<shape>\[.*?\])' is invalid for input of size (?P<count>\d+)"
RULES = Rules()


def _viewed(scene: Scene) -> Facts | None:
    return next((each for each in scene.tensors if math.prod(each.shape) == scene.number("count")), None)


def _fixed_batch(scene: Scene) -> Verdict:
    wanted, x = scene.sizes("shape"), _viewed(scene)
    if not x or x.ndim < 2 or len(wanted) < 2 or wanted[0] in (-1, x.shape[0]):
        return None
    same_sample = math.prod(wanted[1:]) == math.prod(x.shape[1:])
    return (same_sample or (wanted[1:] == (-1,) and x.ndim > 2)) and {"rows": x.shape[0], "asked": wanted[0]}


RULES.add(
    "view-fixed-batch",
    _VIEW,
    message="RuntimeError: shape '[4, 9]' is invalid for input of size 18",
    section=sections.RESHAPING,
    cause="The new shape {shape} assumes a batch of {asked}, but this one has {rows} samples. A loader's last batch "
    "is usually smaller.",
    fix="Do not write the batch size in: use `x.flatten(1)`, or `x.reshape(len(x), ...)`.",
    when=_fixed_batch,
    example={"asked": 4, "rows": 2},
)


def _flattening(scene: Scene) -> Verdict:
    wanted, x = scene.sizes("shape"), _viewed(scene)
    if x and x.ndim > 2 and len(wanted) == 2 and wanted[0] in (-1, x.shape[0]):
        return {"source": x.shape, "size": math.prod(x.shape[1:]), "asked": wanted[1]}
    return None


RULES.add(
    "view-flatten-size",
    _VIEW,
    message="RuntimeError: shape '[-1, 32]' is invalid for input of size 150",
    section=sections.CONVNET,
    cause="A tensor of shape {source} has {size} values for each sample, but was reshaped into rows of {asked}.",
    fix="Flatten with `x.flatten(1)`, and give the Linear layer after it `in_features={size}`.",
    when=_flattening,
    example={"source": (3, 2, 5, 5), "size": 50, "asked": 32},
)


def _element_count(scene: Scene) -> Verdict:
    for names in re.findall(r"([A-Za-z_][\w.]*) // ([A-Za-z_][\w.]*|\d+)", scene.history):
        size, part = map(scene.value_of, names)
        if type(size) is type(part) is int and part > 0 and size % part:
            return {
                "advice": tr(
                    "`//` drops a remainder: {size} does not divide by {part}. Pad or resize the input to a multiple "
                    "of {part}, or choose a patch, window or group size that divides it.",
                    size=size,
                    part=part,
                )
            }
    return {"advice": tr(_CHOOSE_SIZES, count=scene.number("count"))}


_ANY_SIZES = later(
    "Choose sizes that multiply to the number of values, with -1 for one that torch should work out. "
    "To flatten a batch, use `x.flatten(1)` and size the next layer to match. Reshaping cannot resize"
    " an image."
)
_CHOOSE_SIZES = later(
    "Choose sizes that multiply to {count}, with -1 for one that torch should work out. To flatten a batch, use "
    "`x.flatten(1)` and size the next layer to match. Reshaping cannot resize an image."
)
RULES.add(
    "view-element-count",
    _VIEW,
    message="RuntimeError: shape '[5, 3]' is invalid for input of size 12",
    section=sections.RESHAPING,
    cause="Reshaping keeps every value, and {count} values do not fill the shape {shape}.",
    fix="{advice}",
    when=_element_count,
    example={"advice": _ANY_SIZES},
)
RULES.add(
    "resize-misused",
    r"cannot resize variables that require grad|requested resize to|unflatten: Provided sizes",
    message="RuntimeError: cannot resize variables that require grad",
    section=sections.RESHAPING,
    cause="`resize` and `unflatten` only lay out the values that are there, and cannot do what was asked.",
    fix="Use `reshape`, or `unflatten`, with sizes that multiply to the number of values: after a Linear layer, to "
    "its `out_features`. To scale an image, use `F.interpolate`.",
)
RULES.add(
    "shape-needs-tuple",
    r"\b(reshape|permute|flip|tile)\(\)(?: takes \d positional|: argument '(shape|dims)'.* not int)",
    message="TypeError: reshape() takes 2 positional arguments but 3 were given",
    section=sections.RESHAPING,
    cause="This function takes its sizes or axes in one tuple.",
    fix="Add brackets, as in `torch.reshape(x, (3, 2))`, or use the method: `x.reshape(3, 2)`.",
    when=torch_was_called,
)
RULES.add(
    "view-not-contiguous",
    r"view size is not compatible",
    message="RuntimeError: view size is not compatible with input tensor's size and stride (at least one "
    "dimension spans across two contiguous subspaces). Use .reshape(...) instead.",
    section=sections.COPYING,
    cause="`view` never copies, but after a transpose, a permute or a slice the values are not in the order in memory "
    "that the new shape needs.",
    fix="Use `reshape(...)`, which copies when it must, or `contiguous().view(...)`.",
)
RULES.add(
    "view-two-unknowns",
    r"only one dimension can be inferred",
    message="RuntimeError: only one dimension can be inferred",
    section=sections.RESHAPING,
    cause="The new shape has more than one -1, and only one size can be worked out from the others.",
    fix="Give all the sizes but one, as in `x.reshape(len(x), -1)`.",
)
RULES.add(
    "empty-tensor",
    r"cannot reshape tensor of 0 elements|Expected reduction dim.*(numel\(\) == 0|non-zero size)"
    r"|Tensor with no values is ambiguous|Tensor with 0 elements|sequence length to be larger than 0"
    r"|out of bounds for dimension \d+ with size 0",
    message="RuntimeError: cannot reshape tensor of 0 elements into shape [0, -1] because the unspecified "
    "dimension size -1 can be any value and is ambiguous",
    section=sections.INDEXING,
    cause="The tensor is empty: one of its axes has size 0. A mask that matched nothing, or a slice past the end, "
    "makes such a tensor.",
    fix="Mend the mask or the slice, or test `x.numel() > 0` first and handle the empty case.",
)


def _float_size(scene: Scene) -> Verdict:
    if re.search(r"tuple of ints.{0,40}\bfloat\b|must be int, not float", scene.text):
        return True
    if scene.called in ("zeros", "ones", "empty", "rand", "randn", "view", "reshape", "repeat", "expand", "randperm"):
        sizes = [size for value in scene.operands for size in items(value) or [value]]
        return scene.raised_by_torch and (any(type(size) is float for size in sizes) or " / " in scene.code)
    settings = [attribute(scene.layer, name) for name in ("padding", "stride", "kernel_size")]
    settings += [
        scene.local(name, "__init__") for name in ("in_features", "out_features", "in_channels", "out_channels")
    ]
    return any(type(size) is float for value in settings for size in items(value) or [value])


RULES.add(
    "size-not-integer",
    r"^TypeError",
    message="TypeError: zeros() takes 1 positional argument but 2 were given",
    section=sections.MAKING,
    cause="A size is a float. `/` always gives a float, even in `8 / 2`, and sizes must be whole numbers.",
    fix="Divide with `//`, or wrap the size in `int(...)`.",
    when=_float_size,
)
RULES.add(
    "size-negative",
    r"Dimension size must be non-negative|create tensor with negative dimension",
    message="RuntimeError: zeros: Dimension size must be non-negative.",
    section=sections.MAKING,
    cause="A new tensor or layer was given a negative size. -1 means 'work it out' only in `reshape` and `view`.",
    fix="Give the real size. If you computed it, print it and check the formula.",
)


def _joined(scene: Scene) -> Verdict:
    shapes, dim = [each.shape for each in scene.tensors], scene.number("dim")
    differing = [axis for axis, sizes in enumerate(zip(*shapes)) if len(set(sizes)) > 1]
    is_decoding = re.search(r"multinomial\(|argmax\(|topk\(", scene.history)
    if dim and is_decoding and re.search(r"\w\[(:\w+|-\w+:)\]", scene.history):
        advice = tr(
            "A slice with no comma, such as `x[:k]`, cuts the first axis, which is the batch. To cut the "
            "tokens, write `x[:, :k]` or `x[:, -k:]`."
        )
    elif len(differing) == 1 and len(shapes[0]) < 4:
        advice = tr(
            "They differ only on axis {axis}. If that is the one to grow, pass `dim={axis}`. If not, make it equal; "
            "`expand` repeats an axis of size 1.",
            axis=differing[0],
        )
    elif any(shape[axis] == 1 for shape in shapes for axis in differing if axis != dim):
        advice = tr(
            "Repeat the one with an axis of size 1 to match the other, as in `token.expand(len(x), -1, -1)`. If the "
            "batch and the steps have changed places in one, `transpose` it."
        )
    else:
        advice = _PAD_OR_CROP
    return {"advice": advice}


_PAD_OR_CROP = later(
    "Check that `dim` names the axis that should grow. If so, pad, crop or resize the tensors until the other axes "
    "match. Unpadded convolutions and the pooling of odd sizes lose pixels, so give a U-Net padded convolutions, "
    "and sizes that halve evenly."
)


RULES.add(
    "cat-sizes",
    r"Sizes of tensors must match except in dimension (?P<dim>\d+)\. Expected size (?P<want>\d+) but got size "
    r"(?P<got>\d+)",
    message="RuntimeError: Sizes of tensors must match except in dimension 0. Expected size 3 but got size 5 for "
    "tensor number 1 in the list.",
    section=sections.RESHAPING,
    cause="`cat` joins along axis {dim}, so every other axis must be equal. On one of them the tensors have {want} "
    "and {got}.",
    fix="{advice}",
    when=_joined,
    example={"advice": _PAD_OR_CROP},
)
RULES.add(
    "cat-axes",
    r"Tensors must have same number of dimensions: got (?P<a>\d+) and (?P<b>\d+)",
    message="RuntimeError: Tensors must have same number of dimensions: got 2 and 1",
    section=sections.RESHAPING,
    cause="`cat` needs tensors with the same number of axes, and these have {a} and {b}.",
    fix="Add the missing axis: `y.unsqueeze(1)` makes a column, as a new token must be, and `y.unsqueeze(0)` a row. "
    "To join a vector to every step or pixel, add those axes and then `expand` it to their sizes.",
)
RULES.add(
    "cat-scalars",
    r"zero-dimensional tensor .*cannot be concatenated",
    message="RuntimeError: zero-dimensional tensor (at position 0) cannot be concatenated",
    section=sections.RESHAPING,
    cause="`cat` joins along an axis that exists, and a single number has none.",
    fix="Use `torch.stack(...)`, which makes a new axis. If a bare `squeeze()` removed the axis of a batch of one, "
    "name the axis: `squeeze(1)`.",
)
RULES.add(
    "cat-empty",
    r"expects a non-empty TensorList|expected a non-empty list of Tensors",
    message="RuntimeError: stack expects a non-empty TensorList",
    section=sections.RESHAPING,
    cause="The list to be joined is empty.",
    fix="Check that the loop that fills it runs at least once and reaches its `append`.",
)


def _not_a_list(scene: Scene) -> Verdict:
    operands = scene.operands
    if operands and is_a(operands[0], "Tensor") and all(type(each) is int for each in operands[1:]):
        return {
            "advice": tr(
                "This is one tensor already, so leave the call out. To join its rows end to end, use "
                "`x.flatten(0, 1)`. If you meant the list that collects the pieces, pass that."
            )
        }
    return torch_was_called(scene) and {"advice": _IN_BRACKETS}


_IN_BRACKETS = later("Put them in brackets, as in `torch.cat([a, b], dim=0)`. Turn a generator into a list first.")
RULES.add(
    "cat-needs-list",
    r"argument 'tensors'.* must be tuple of Tensors|\b(cat|concat|stack)\(\) (received an invalid comb|takes)"
    r"|\b(cat|stack)\(\): argument 'dim'.* not Tensor",
    message="TypeError: cat(): argument 'tensors' (position 1) must be tuple of Tensors, not Tensor",
    section=sections.RESHAPING,
    cause="`cat` and `stack` take all their tensors in one list or tuple.",
    fix="{advice}",
    when=_not_a_list,
    example={"advice": _IN_BRACKETS},
)
RULES.add(
    "cat-not-tensors",
    r"expected Tensor as element \d+ in argument \d+, but got (?P<kind>[\w.]+)",
    message="TypeError: expected Tensor as element 0 in argument 0, but got float",
    section=sections.RESHAPING,
    cause="Only tensors can be joined, and the list holds a value of type `{kind}`.",
    fix="Convert each item with `torch.as_tensor(item)` first. A list of plain numbers needs only "
    "`torch.tensor(numbers)`.",
)
RULES.add(
    "stack-sizes",
    r"stack expects each tensor to be equal size, but got (?P<a>\[.*?\]) at entry \d+ and (?P<b>\[.*?\])",
    message="RuntimeError: stack expects each tensor to be equal size, but got [3] at entry 0 and [4] at entry 1",
    section=sections.RESHAPING,
    cause="`stack` needs tensors of one shape, and these have {a} and {b}.",
    fix="To join batches end to end, use `torch.cat`. Otherwise pad or resize them to one shape: "
    "`nn.utils.rnn.pad_sequence` does that for sequences. If they are windows, stop before the last ones run off the "
    "end of the series.",
)
RULES.add(
    "split-sizes",
    r"expects split_sizes to sum exactly to (?P<total>\d+)",
    message="RuntimeError: split_with_sizes expects split_sizes to sum exactly to 10 (input tensor's size at "
    "dimension 0), but got split_sizes=[3, 3]",
    section=sections.RESHAPING,
    cause="The sizes of the pieces must add up to the length of the axis, which is {total}.",
    fix="Compute the last size from the others, and check that `dim` names the right axis.",
)


def _axis_lost(scene: Scene) -> Verdict:
    made = scene.history.split("\n")[1:2]
    if made and re.search(r"\.(sum|mean|amax|amin)\(", made[0]) and "keepdim" not in made[0]:
        return {
            "advice": tr(
                "An earlier sum or mean removed an axis, and those after it moved down by one. Reduce over several "
                "at once, as in `x.sum(dim=(2, 3))`, or pass `keepdim=True` to the earlier one."
            )
        }
    return {"advice": _NAME_AN_AXIS}


_NAME_AN_AXIS = later(
    "If it is one sample, add the batch axis with `x.unsqueeze(0)`, and look for a `squeeze()` that removed it. "
    "Otherwise name an axis that exists: `dim=-1` is always the last. To join vectors as columns, use "
    "`torch.stack(..., dim=1)`."
)
RULES.add(
    "dim-out-of-range",
    r"Dimension out of range \(expected to be in range of (?P<range>\[.*?\]), but got (?P<dim>-?\d+)",
    message="IndexError: Dimension out of range (expected to be in range of [-1, 0], but got 1)",
    section=sections.REDUCING,
    cause="The code asks for `dim={dim}`, but only numbers in the range {range} are possible here. The tensor has "
    "fewer axes than the code expects, and axes count from 0.",
    fix="{advice}",
    when=_axis_lost,
    example={"advice": _NAME_AN_AXIS},
)


def _of_a_shape(scene: Scene) -> Verdict:
    """Whether the first operand is a tensor's shape."""
    if is_a(scene.subject, "Size"):
        return {"shape": tuple(items(scene.subject))}
    node = scene.frame.operands[0] if scene.frame and scene.frame.operands else None
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr="size")) if x := tensor(scene.value(owner)):
            return {"shape": x.shape}
    return None


RULES.add(
    "shape-index",
    r"tuple index out of range",
    message="IndexError: tuple index out of range",
    section=sections.TABLE,
    cause="The shape is {shape}, and the code asks for the size of an axis beyond those.",
    fix="Axes count from 0, and `shape[-1]` is the last. If an axis is missing, add it with `unsqueeze`.",
    when=_of_a_shape,
    example={"shape": (5,)},
)
RULES.add(
    "unpack-shape",
    r"values to unpack \(expected (?P<names>\d+)",
    message="ValueError: not enough values to unpack (expected 4, got 3)",
    section=sections.TABLE,
    cause="The shape {shape} was unpacked into {names} names, and it needs one name for each axis.",
    fix="If the batch or channel axis is missing, add it with `unsqueeze`. Otherwise write as many names as there are "
    "axes.",
    when=_of_a_shape,
    example={"shape": (3, 8, 8)},
)


def _looped_over(scene: Scene) -> Verdict:
    if any(frame.is_learners and {"type", "Variable"} <= set(frame.code.co_names) for frame in scene.frames):
        return {
            "advice": tr(
                "`type(h) == Variable` in older code is never true now, so the function takes the tensor apart. Test "
                "`isinstance(h, torch.Tensor)`, and return `h.detach()`."
            )
        }
    return {"advice": _READ_IT}


_READ_IT = later(
    "Read the number with `.item()`. If a bare `squeeze()` removed the axis of a batch of one, use `squeeze(1)` or "
    "`reshape(-1)`."
)
RULES.add(
    "scalar-has-no-axis",
    r"len\(\) of a 0-d tensor|iteration over a 0-d tensor|but tensor has no dimensions",
    message="TypeError: len() of a 0-d tensor",
    section=sections.TABLE,
    cause="This tensor is a single number with no axes, so it has no length and cannot be looped over.",
    fix="{advice}",
    when=_looped_over,
    example={"advice": _READ_IT},
)


def _permuted(scene: Scene) -> Verdict:
    batch = tensor(scene.subject)
    if batch and batch.ndim == 4 and re.search(r"permute\((\w+, )?[(\[]?1, 2, 0[)\]]", scene.code):
        return {
            "advice": tr(
                "Shape {shape} is a batch of images. Pick one first, `x[0].permute(1, 2, 0)`, or keep the batch "
                "with `x.permute(0, 2, 3, 1)`.",
                shape=batch.shape,
            )
        }
    return {"advice": _EVERY_AXIS}


_EVERY_AXIS = later(
    "List every axis once: `permute(2, 0, 1)` for one image, `permute(0, 3, 1, 2)` for a batch. If an axis is "
    "missing, add it first with `unsqueeze`."
)
RULES.add(
    "permute-count",
    r"permute.*number of dimensions|number of dims don't match in permute|duplicate dims are not allowed",
    message="RuntimeError: permute(sparse_coo): number of dimensions in the tensor input does not match the "
    "length of the desired ordering of dimensions i.e ...",
    section=sections.RESHAPING,
    cause="`permute` needs every axis of the tensor exactly once.",
    fix="{advice}",
    when=_permuted,
    example={"advice": _EVERY_AXIS},
)
RULES.add(
    "transpose-arguments",
    r"\btranspose\(\) (takes 2 pos|missing \d required positional argument.*dim|received an invalid)"
    r"|transpose\(\): argument 'dim|\bt\(\) expects a tensor with <= 2",
    message="TypeError: transpose() takes 2 positional arguments but 3 were given",
    section=sections.RESHAPING,
    cause="In torch, `transpose` swaps exactly two axes, which you must name, and `t()` is only for matrices.",
    fix="Use `x.transpose(0, 1)` to swap two axes, or `x.permute(1, 2, 0)` to reorder them all.",
    when=torch_was_called,
)
RULES.add(
    "pad-sizes",
    r"Padding length (must be divisible by 2|too large|should be less)|Padding size should be less than"
    r"|Padding size \d+ is not supported|padding with non-constant padding|Unrecognised padding mode"
    r"|\bpad\(\): argument 'pad'",
    message="RuntimeError: Padding length must be divisible by 2",
    section=sections.CHANNELS,
    cause="`pad` takes one flat tuple, with two numbers for each padded axis, starting from the last. Reflected "
    "padding must be smaller than the axis.",
    fix='For an image, write `F.pad(x, (left, right, top, bottom))`. The modes `"reflect"`, `"replicate"` and '
    '`"circular"` also need a channel axis in front: `x[None]`.',
)


def _top_k(scene: Scene) -> Verdict:
    if "with size 0" not in scene.text:
        return {"advice": _AT_MOST}
    return "topk(" in scene.history and {
        "advice": tr(
            "Here `k` is 0, so nothing was kept. If 0 should mean no filter, skip this step unless `top_k > 0`."
        )
    }


_AT_MOST = later("Check that `dim` names the axis of the classes or tokens. If it does, use `k = min(k, x.shape[-1])`.")
RULES.add(
    "topk-too-many",
    r"selected index k out of range|k not in range for dimension|out of bounds for dimension.* with size 0",
    message="RuntimeError: selected index k out of range",
    section=sections.REDUCING,
    cause="`topk` gives from one value up to as many as the axis has. It cannot give the top 5 of 3 classes, or the"
    " top 50 of a vocabulary of 27.",
    fix="{advice}",
    when=_top_k,
    example={"advice": _AT_MOST},
    turn=EARLY,
)
