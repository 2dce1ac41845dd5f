"""Losses in general, and binary cross-entropy."""

import ast
import math
import re

from course_tutor.explanations import sections
from course_tutor.explanations.rule import Rules, Verdict
from course_tutor.explanations.rules.clues import ANY_MISUSE, loss_inputs, torch_was_called
from course_tutor.explanations.scene import Scene
from course_tutor.explanations.values import MISSING, is_a, is_class, tensor
from course_utils.language import later, tr

TITLE = later("Other losses")
_BCE_SIZES = (
    r"[Tt]arget size \(torch\.Size\((?P<target>\[.*?\])\)\).* input size \(torch\.Size\((?P<prediction>\[.*?\])\)\)"
)
RULES = Rules()


def _loss_class(scene: Scene) -> Verdict:
    building = scene.owner("_Loss") if scene.passed(r"^torch\.nn\.modules\.loss\.__init__") else MISSING
    if building is not MISSING and is_a(scene.local("size_average"), "Tensor"):
        return {"name": type(building).__name__}
    if unused := re.search(r"'(\w+Loss)' object has no attribute '(backward|item)'", scene.text):
        return any(isinstance(node, ast.Call) and len(node.args) == 2 for node in scene.origins()) and {
            "name": unused[1]
        }
    return is_class(scene.callee, "_Loss") and len(scene.tensors) > 1 and {"name": scene.callee.__name__}


RULES.add(
    "loss-class-called",
    ANY_MISUSE,
    message="RuntimeError: Boolean value of Tensor with more than one value is ambiguous",
    section=sections.LOSSES,
    cause="`{name}` is a class, and the prediction and target went to its constructor as if they were settings.",
    fix="Make the loss function first, `loss_fn = nn.{name}()`, and then call it: `loss_fn(prediction, y)`.",
    when=_loss_class,
    example={"name": "MSELoss"},
)
RULES.add(
    "loss-missing-target",
    r"(Loss\.forward|_loss|entropy)\(\) missing 1 required positional argument: 'target'",
    message="TypeError: MSELoss.forward() missing 1 required positional argument: 'target'",
    section=sections.LOSSES,
    cause="A loss compares two things, and got only one.",
    fix="Pass the prediction and then the target: `loss_fn(model(x), y)`.",
    when=torch_was_called,
)
RULES.add(
    "loss-reduction",
    r"is not a valid value for reduction",
    message="ValueError: average is not a valid value for reduction",
    section=sections.LOSSES,
    cause="The loss knows no such `reduction`.",
    fix='Use `"mean"`, `"sum"` or `"none"`, in quotes.',
)
RULES.add(
    "loss-class-weights",
    r"weight tensor should be defined either for all",
    message="RuntimeError: weight tensor should be defined either for all 3 classes or no classes but got weight "
    "tensor of shape: [2]",
    section=sections.CLASS_WEIGHTS,
    cause="`weight` must hold exactly one number for each class, that is, for each output of the model.",
    fix="Make it a vector as long as the last layer's `out_features`. It weighs classes, not samples.",
)
RULES.add(
    "loss-positive-weights",
    r"size of tensor a .* must match|expanded size of the tensor|doesn't match the broadcast",
    message="RuntimeError: The size of tensor a (2) must match the size of tensor b (3) at non-singleton dimension 1",
    section=sections.CLASS_WEIGHTS,
    cause="The loss's `pos_weight` or `weight` does not fit the shape of the targets.",
    fix="Give `pos_weight` one number for each output. With a single output, that is one number: negatives divided by "
    "positives.",
    when=lambda scene: scene.passed(r"functional\.binary_cross_entropy"),
)
RULES.add(
    "loss-weights-dtype",
    r"expected scalar type|same dtype|cannot assign '[\w.]+' object to buffer '(pos_)?weight'",
    message="RuntimeError: expected scalar type Float but found Double",
    section=sections.CLASS_WEIGHTS,
    cause="A loss takes its class weights as a tensor with the dtype of the model's outputs. Those from NumPy or "
    "scikit-learn are float64 arrays.",
    fix="Pass `torch.as_tensor(weights).float()`.",
    when=lambda scene: "buffer" in scene.text or (loss_inputs(scene) and tensor(scene.local("weight", "loss|entropy"))),
)


def _same_values(scene: Scene) -> Verdict:
    x, y = scene.sizes("prediction"), scene.sizes("target")
    if math.prod(x) != math.prod(y):
        return None
    if not x:
        advice = tr(
            "In a batch of one, a bare `squeeze()` removes the batch axis too. Name the axis: `logits.squeeze(1)`."
        )
    elif x == (*y[:1], 1, *y[1:]):
        advice = _ADD_THE_AXIS
    elif [size for size in x if size != 1] == [size for size in y if size != 1]:
        advice = tr(
            "They differ only in axes of size 1. Give the target the prediction's shape: `y.reshape_as(prediction)`."
        )
    else:
        advice = tr(
            "The values are as many, in another layout. `permute` axes that are in another order, since reshaping "
            "would mix them up. If only one side is flattened, flatten the other too."
        )
    return {"advice": advice}


_ADD_THE_AXIS = later("Give the target the missing axis of size 1: `y.unsqueeze(1)`.")


RULES.add(
    "bce-shapes",
    _BCE_SIZES,
    message="ValueError: Target size (torch.Size([4])) must be the same as input size (torch.Size([4, 1]))",
    section=sections.CROSS_ENTROPY,
    cause="Binary cross-entropy needs equal shapes, but the prediction has {prediction} and the target {target}.",
    fix="{advice}",
    when=_same_values,
    example={"advice": _ADD_THE_AXIS},
)


def _many_outputs(scene: Scene) -> Verdict:
    target, prediction = scene.sizes("target"), scene.sizes("prediction")
    batch, classes, *pixels = prediction if len(prediction) in (2, 4) else (0, 0)
    return classes > 1 and target in ((batch, *pixels), (batch, 1, *pixels))


RULES.add(
    "bce-many-outputs",
    _BCE_SIZES,
    message="ValueError: Target size (torch.Size([4])) must be the same as input size (torch.Size([4, 3]))",
    section=sections.CROSS_ENTROPY,
    cause="The model gives several outputs for each sample, shape {prediction}, but binary cross-entropy has one "
    "target for each, shape {target}.",
    fix="For one class out of several, use `nn.CrossEntropyLoss()` with integer labels and no class axis. For yes or "
    "no, give the last layer one output.",
    when=_many_outputs,
)


def _other_sizes(scene: Scene) -> Verdict:
    x, y = scene.sizes("prediction"), scene.sizes("target")
    before = [facts.shape for facts in map(tensor, scene.sources) if facts and facts.ndim > 2]
    sizes = {math.prod(shape): shape[-2:] for shape in before}
    if len(x) == len(y) == 1 and x[0] in sizes and y[0] in sizes and sizes[x[0]] != sizes[y[0]]:
        advice = tr(
            "Before they were flattened, the output measured {output} and the mask {mask}. Give pictures and masks "
            "one size that halves evenly at every stride, or resize the output with `F.interpolate`.",
            output=sizes[x[0]],
            mask=sizes[y[0]],
        )
    elif len(x) == 4 and len(y) == 3 and x[:2] == (y[0], 1):
        advice = tr(
            "Give the masks a channel axis with `y.unsqueeze(1)`. The height and width differ too: pad the "
            "convolutions, or resize the output with `F.interpolate(output, size=y.shape[-2:])`."
        )
    elif len(x) == 3 and y in ((x[0],), (x[0], x[2])):
        advice = tr(
            "The model gives an output at every step, and there is a target only for the last. Keep that step, "
            "`output[:, -1]`, and give the targets its shape."
        )
    else:
        advice = _ONE_FOR_EACH
    return {"advice": advice}


_ONE_FOR_EACH = later(
    "Give the model one output for each target value, and load masks with one channel. If the first axes differ, "
    "build the targets from this batch's size, since the last batch is smaller, and flatten with `x.flatten(1)`."
)
RULES.add(
    "bce-other-sizes",
    _BCE_SIZES,
    message="ValueError: Using a target size (torch.Size([3, 1])) that is different to the input size "
    "(torch.Size([8, 1])) is deprecated. Please ensure they have the same size.",
    section=sections.CROSS_ENTROPY,
    cause="Binary cross-entropy needs equal shapes, but the prediction has {prediction} and the target {target}.",
    fix="{advice}",
    when=_other_sizes,
    example={"advice": _ONE_FOR_EACH},
)


def _not_probabilities(scene: Scene) -> Verdict:
    pair = loss_inputs(scene)
    span = pair[0].span() if pair else None
    if span and math.isnan(span[0]):
        return {
            "advice": tr(
                "They contain NaN. Check the inputs for missing values with `x.isnan().any()`, scale them, and lower "
                "the learning rate."
            )
        }
    return {"advice": _WITH_LOGITS}


_WITH_LOGITS = later("Use `nn.BCEWithLogitsLoss()` on the raw outputs, or apply `torch.sigmoid` first.")


RULES.add(
    "bce-needs-probabilities",
    r"all elements of input should be between 0 and 1",
    message="RuntimeError: all elements of input should be between 0 and 1",
    section=sections.CROSS_ENTROPY,
    cause="`BCELoss` takes probabilities, but the model's outputs go outside 0 to 1.",
    fix="{advice}",
    when=_not_probabilities,
    example={"advice": _WITH_LOGITS},
)
RULES.add(
    "bce-target-range",
    r"all elements of target should be between 0 and 1",
    message="RuntimeError: all elements of target should be between 0 and 1",
    section=sections.CROSS_ENTROPY,
    cause="The targets of binary cross-entropy must lie between 0 and 1.",
    fix="Recode the two classes as 0 and 1, and divide masks or images by 255, with no `Normalize` after it. For more "
    "than two classes, use `nn.CrossEntropyLoss()`.",
)


def _target_dtype(scene: Scene) -> Verdict:
    if pair := loss_inputs(scene):
        return pair[0].is_float and pair[1].dtype != pair[0].dtype and not scene.passed(r"\.(cross_entropy|nll_loss)")
    return bool(re.search(r"Found dtype \w+ but expected Float", scene.text))


RULES.add(
    "targets-not-float",
    r"Found dtype|can't be cast to the desired|Subtraction, the|expected scalar type|not implemented for '(Long"
    r"|Int|Bool)'",
    message="RuntimeError: result type Float can't be cast to the desired output type Long",
    section=sections.CROSS_ENTROPY,
    cause="This loss needs targets with the same floating-point dtype as the prediction, usually float32. Integer "
    "labels are for losses such as `CrossEntropyLoss`.",
    fix="Convert the targets with `y.float()`.",
    when=_target_dtype,
)
