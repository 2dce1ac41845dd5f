"""Something else where a tensor was needed."""

import ast
import re
from collections.abc import Callable

from course_tutor.explanations import sections
from course_tutor.explanations.rule import Rules, Verdict
from course_tutor.explanations.rules.clues import ANY_MISUSE, comes_from_torch, holds_tensors, instead_of_tensor
from course_tutor.explanations.scene import Scene
from course_tutor.explanations.values import is_a
from course_utils.language import later, tr

TITLE = later("Something else where a tensor belongs")
RULES = Rules()


def _pair_from_max(scene: Scene) -> Verdict:
    if "torch.return_types" in scene.text:
        return True
    if any(type(each).__module__ == "torch.return_types" for each in [*scene.operands, *scene.layer_args]):
        return True
    compared = "'bool' object" in scene.text or "not bool" in scene.text
    return compared and any(type(each).__module__ == "torch.return_types" for each in scene.sources)


RULES.add(
    "max-returns-pair",
    ANY_MISUSE,
    message="AttributeError: 'torch.return_types.max' object has no attribute 'float'",
    section=sections.REDUCING,
    cause="With a `dim`, `max` and `min` return a pair: the values, and where they are. So do `sort` and `topk`.",
    fix="Pick one with `.values` or `.indices`. For the predicted class, use `logits.argmax(dim=1)`.",
    when=_pair_from_max,
)


def _tuple(scene: Scene) -> Verdict:
    misused = re.search(
        r"tuple indices must be|'tuple' and|and 'tuple'|multiply sequence|concatenate tuple", scene.text
    )
    mixed = re.search(r"'Tensor' and 'tuple'|'tuple' and 'Tensor'", scene.text)
    return instead_of_tensor(scene) == "tuple" or mixed or bool(misused and any(map(holds_tensors, scene.operands)))


RULES.add(
    "tuple-for-tensor",
    ANY_MISUSE,
    message="TypeError: tuple indices must be integers or slices, not tuple",
    section=sections.MODULE,
    cause="A tuple turned up where a tensor was needed. Recurrent layers, attention and some models return several "
    "things at once, and a stray comma makes a tuple too.",
    fix="Unpack it and pass on the tensor that you want, as in `output, _ = attention(x, x, x)` or `output, (h, c) = "
    "lstm(x)`.",
    when=_tuple,
)


def _array(scene: Scene) -> Verdict:
    mixed = (
        r"'numpy\.ndarray' and '(Tensor|Parameter)'|'(Tensor|Parameter)' and 'numpy\.ndarray'"
        r"|can't assign a numpy\.ndarray to a torch|Concatenation operation is not implemented for NumPy"
    )
    viewed = (
        scene.called == "view"
        and is_a(scene.subject, "ndarray")
        and bool(re.search(r"view\(-?\d|view\(\w+, -?\d", scene.code))
    )
    return instead_of_tensor(scene) == "ndarray" or bool(re.search(mixed, scene.text)) or viewed


RULES.add(
    "array-for-tensor",
    ANY_MISUSE,
    message="TypeError: linear(): argument 'input' (position 1) must be Tensor, not numpy.ndarray",
    section=sections.NUMPY,
    cause="A NumPy array was used where a tensor is needed.",
    fix="Convert it first: `torch.as_tensor(array, dtype=torch.float32)`, or `dtype=torch.int64` for class labels. If "
    "it is meant to be an array by now, drop the tensor method.",
    when=_array,
)


def _list(scene: Scene) -> Verdict:
    misused = re.search(r"list indices must be integers or slices, not tuple", scene.text) and holds_tensors(
        scene.subject
    )
    mixed = re.search(r"'Tensor' and 'list'|'list' and 'Tensor'|can't assign a list to a torch", scene.text)
    return instead_of_tensor(scene) == "list" or bool(misused or mixed)


RULES.add(
    "list-for-tensor",
    ANY_MISUSE,
    message="TypeError: linear(): argument 'input' (position 1) must be Tensor, not list",
    section=sections.TABLE,
    cause="A Python list was used where a tensor is needed.",
    fix="Convert a list of numbers with `torch.tensor(values)`, and join a list of tensors with `torch.stack` or "
    "`torch.cat`.",
    when=_list,
)
RULES.add(
    "tensor-equals-list",
    ANY_MISUSE,
    message="AttributeError: 'bool' object has no attribute 'sum'",
    section=sections.INDEXING,
    cause="The comparison gave one plain True or False, because one side is not a tensor.",
    fix="Make both sides tensors, as in `predicted == torch.as_tensor(labels)`.",
    when=lambda scene: instead_of_tensor(scene) == "bool" and " == " in scene.history,
)


def _got(*kinds: str) -> Callable[[Scene], Verdict]:
    return lambda scene: instead_of_tensor(scene) in kinds


RULES.add(
    "number-for-tensor",
    ANY_MISUSE,
    message="TypeError: sqrt(): argument 'input' (position 1) must be Tensor, not int",
    section=sections.TABLE,
    cause="A plain Python number was used where a tensor is needed. `.item()` returns such a number.",
    fix="Wrap it, as in `torch.tensor([value])`, or use Python's `math` on it. If it came from `.item()`, drop that "
    "call or the second one.",
    when=_got("int", "float", "bool", "float32", "float64", "int64"),
)
RULES.add(
    "text-for-tensor",
    ANY_MISUSE,
    message="TypeError: embedding(): argument 'indices' (position 2) must be Tensor, not str",
    section=sections.DTYPES,
    cause="Text was used where a tensor is needed.",
    fix="Turn words or labels into numbers first, and make a tensor of those. If it is a file's name or a "
    "dictionary's key, fetch the data that it stands for.",
    when=_got("str"),
)


def _none(scene: Scene) -> Verdict:
    mixed = re.search(r"'Tensor' and 'NoneType'|'NoneType' and 'Tensor'|Could not infer dtype of NoneType", scene.text)
    from_step = (
        "'NoneType' object" in scene.text
        and re.search(r"\.(backward|step|zero_grad)\(\)\n", scene.history + "\n")
        and comes_from_torch(scene)
    )
    origins = [ast.unparse(each) for each in scene.origins(None)] if "NoneType" in scene.text else []
    if any(re.search(r"need_weights=False.*\)\[1\]", each) for each in origins):
        return {
            "advice": tr("Leave out `need_weights=False`, with which the attention layer returns None for its weights.")
        }
    further = list(scene.arguments.items())[1:]  # a first input of None is the fault of whatever made it
    unset = [name for name, value in further if value is None and re.search(rf"\b{name}\b", scene.code)]
    if unset and re.search(r"'(bool|NoneType)' object|not NoneType", scene.text):
        if re.fullmatch(r"trg|tgt|(trg|tgt|target|dec\w*)_(ids|seq|inputs?)", unset[0]):
            return {
                "advice": tr(
                    "The decoder needs an input even when there is no target. Start from the start token, and call "
                    "the model in a loop, appending each token that it predicts."
                )
            }
        return {
            "advice": tr(
                "`{name}` was passed as None. Pass a tensor or, if it is optional, guard this line with `if "
                "{name} is not None:`.",
                name=unset[0],
            )
        }
    return (instead_of_tensor(scene) == "NoneType" or mixed or from_step) and {"advice": _FIND_THE_NONE}


_FIND_THE_NONE = later(
    "Find where it came from: a function or `forward` with no `return`, a variable that was never filled in, or a "
    "missing value in the data. `backward()` and `step()` return None too."
)
RULES.add(
    "none-for-tensor",
    ANY_MISUSE,
    message="TypeError: linear(): argument 'input' (position 1) must be Tensor, not NoneType",
    section=sections.TRACEBACK,
    cause="None turned up where a tensor or a number was needed.",
    fix="{advice}",
    when=_none,
    example={"advice": _FIND_THE_NONE},
)
RULES.add(
    "method-for-tensor",
    ANY_MISUSE,
    message="TypeError: linear(): argument 'input' (position 1) must be Tensor, not builtin_function_or_method",
    section=sections.TABLE,
    cause="A function was passed where its result was meant.",
    fix="Call it, with brackets: `x.float()`, not `x.float`.",
    when=_got("builtin_function_or_method", "method", "function"),
)


def _other_kind(scene: Scene) -> Verdict:
    if named := re.search(r"must be Tensor, not ([\w.]+)", scene.text):
        return {"kind": named[1]}
    return (kind := instead_of_tensor(scene)) in ("dict", "OrderedDict") and {"kind": kind}


RULES.add(
    "other-for-tensor",
    ANY_MISUSE,
    message="TypeError: sum(): argument 'input' (position 1) must be Tensor, not set",
    section=sections.TRACEBACK,
    cause="A value of type `{kind}` was used where a tensor is needed.",
    fix='Take the tensor out of it, as in `batch["x"]` or `output["out"]`, or convert it with `torch.as_tensor`. To '
    "move a dictionary's tensors to a device, loop over its items.",
    when=_other_kind,
    example={"kind": "set"},
)
