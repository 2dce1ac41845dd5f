"""Making tensors, and handing them to NumPy, pandas, Matplotlib and scikit-learn."""

import re

from course_tutor.explanations import sections
from course_tutor.explanations.rule import Rules, Verdict
from course_tutor.explanations.rules.clues import (
    ANY_MISUSE,
    by_wording,
    comes_from_torch,
    instead_of_tensor,
    torch_was_called,
)
from course_tutor.explanations.scene import Scene
from course_tutor.explanations.values import from_torch, is_a, tensor
from course_utils.language import later, tr

TITLE = later("Making tensors, and other libraries")
_CONSTRUCTORS = r"tensor|as_tensor|\w*Tensor"
RULES = Rules()


RULES.add(
    "numpy-needs-detach",
    r"Can't call numpy\(\) on Tensor that requires grad",
    message="RuntimeError: Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.",
    section=sections.NUMPY,
    cause="A tensor that autograd is tracking was handed to NumPy, perhaps by way of a plot, pandas or scikit-learn.",
    fix="Take it out of the graph with `.detach()`, or predict under `torch.no_grad()`. Keep losses as `loss.item()`. "
    "In a loss that you train on, use torch functions instead of NumPy's.",
)
RULES.add(
    "numpy-bfloat16",
    r"Got unsupported ScalarType",
    message="TypeError: Got unsupported ScalarType BFloat16",
    section=sections.NUMPY,
    cause="NumPy does not have this dtype, which is usually bfloat16.",
    fix="Convert first: `x.float().numpy()`.",
)
RULES.add(
    "numpy-negative-strides",
    r"stride in the given numpy array is negative|strides? of a given numpy array are negative",
    message="ValueError: At least one stride in the given numpy array is negative, and tensors with negative "
    "strides are not currently supported ...",
    section=sections.NUMPY,
    cause="The array is a reversed view, from `[::-1]` or `np.flip`, and a tensor cannot share such memory.",
    fix="Copy it first: `torch.from_numpy(array.copy())`.",
)
RULES.add(
    "numpy-objects",
    r"can't convert np\.ndarray of type",
    message="TypeError: can't convert np.ndarray of type numpy.object_ ...",
    section=sections.NUMPY,
    cause="The array holds text or mixed Python objects. A table with columns of different types gives one, and so do "
    "rows of different lengths.",
    fix="Encode or drop the text columns, pad uneven rows, and then make it numeric: `df.to_numpy(dtype=np.float32)` "
    "or `array.astype(np.float32)`.",
)


def _constructing(scene: Scene) -> bool:
    return bool(re.fullmatch(_CONSTRUCTORS, scene.called)) and scene.raised_by_torch


def _from_pandas(scene: Scene) -> Verdict:
    named = re.search(
        r"shape of object type '(DataFrame|Series)'|np\.ndarray \(got (DataFrame|Series)|dtype of (DataFrame|Series)",
        scene.text,
    )
    made = _constructing(scene) or (
        scene.passed(r"^pandas\.") and from_torch(scene.callee) and scene.kind == "KeyError"
    )
    return (
        bool(named)
        or instead_of_tensor(scene) in ("DataFrame", "Series")
        or (made and scene.given("DataFrame", "Series"))
    )


RULES.add(
    "pandas-to-tensor",
    ANY_MISUSE + "|^KeyError",
    message="ValueError: could not determine the shape of object type 'DataFrame'",
    section=sections.NUMPY,
    cause="torch cannot read a pandas DataFrame or Series directly.",
    fix="Go through NumPy: `torch.tensor(df.to_numpy(dtype=np.float32))`.",
    when=_from_pandas,
)
RULES.add(
    "from-numpy-argument",
    r"expected np\.ndarray \(got (?P<kind>[\w.]+)\)",
    message="TypeError: expected np.ndarray (got list)",
    section=sections.NUMPY,
    cause="`torch.from_numpy` takes only a NumPy array, and got a value of type `{kind}`.",
    fix="Use `torch.as_tensor(data)`, which takes lists, numbers, arrays and tensors. If it is a tensor already, "
    "leave the call out.",
)


def _inside_numpy(scene: Scene) -> Verdict:
    if "'torch." in scene.text:
        return True
    in_numpy = bool(scene.frames) and scene.frames[0].package == "numpy"
    return in_numpy and any(is_a(each, "Tensor") for each in scene.frames[0].variables.values())


RULES.add(
    "numpy-function-on-tensor",
    r"\w+\(\) (received an invalid combination|got an unexpected keyword)"
    r"|Cannot interpret 'torch\.\w+' as a data type|'torch\.dtype' object has no attribute",
    message="TypeError: sum() got an unexpected keyword argument 'axis'",
    section=sections.NUMPY,
    cause="A NumPy function was given a tensor or a torch dtype, and treated it as one of NumPy's own.",
    fix="Use torch's version, such as `x.sum()` or `x.mean()`, or convert first with `x.detach().cpu().numpy()`.",
    when=_inside_numpy,
)
RULES.add(
    "numpy-ragged-tensors",
    r"inhomogeneous shape",
    message="ValueError: setting an array element with a sequence. The requested array has an inhomogeneous "
    "shape after 1 dimensions. The detected shape was (2,) + inhomogeneous part.",
    section=sections.RESHAPING,
    cause="NumPy got a list of tensors of different sizes, such as batches of which the last is smaller.",
    fix="Join them end to end first: `torch.cat(batches).numpy()`.",
    when=lambda scene: scene.tensors and not scene.passed(r"\.imshow$"),
)


def _given_tensors(scene: Scene) -> bool:
    """Whether a call into another library was given tensors, or arrays that were just made from them."""
    return bool(scene.tensors) or scene.given_torch or comes_from_torch(scene)


_SHOWING = {
    r"Invalid shape \(.*\) for image data|Third dimension must be 3 or 4": later(
        "Pick one image, then use `image.permute(1, 2, 0)` for colour or `image.squeeze()` for grey. Of feature "
        "maps show one channel, and of class scores `argmax(0)`. Reshape a flat row to (H, W)."
    ),
    r"RGB values must be in the .?0.{1,2}1.? range": later(
        "Floats must lie between 0 and 1. Undo the normalisation, `image * std + mean`, or divide by 255, and then "
        "`clip(0, 1)`."
    ),
    r"Image data of dtype .* cannot be converted|inhomogeneous shape": later(
        "Pass the picture itself, not its path, and not a dataset's whole sample: `image, label = dataset[0]`."
    ),
}
RULES.add(
    "imshow-channels",
    "|".join(_SHOWING),
    message="TypeError: Invalid shape (3, 8, 8) for image data",
    section=sections.CHANNELS,
    cause="Matplotlib wants the pixels of one image, in shape (H, W) or (H, W, 3), and cannot use these. torch puts"
    " the batch and the channels first, and often normalises the values.",
    fix="{advice}",
    when=lambda scene: (
        scene.passed(r"^matplotlib\..*\.im(show|save)$")
        and (_given_tensors(scene) or any(map(tensor, scene.sources)))
        and by_wording(_SHOWING)(scene)
    ),
    example={"advice": next(iter(_SHOWING.values()))},
)
RULES.add(
    "metric-needs-classes",
    r"Classification metrics can't handle a mix of|(multioutput|multilabel-indicator|unknown) is not supported"
    r"|Found array with dim",
    message="ValueError: Classification metrics can't handle a mix of binary and continuous-multioutput targets",
    section=sections.METRICS,
    cause="This metric compares one class for each sample, and got scores, probabilities, one-hot rows or whole masks.",
    fix="Turn the outputs into classes first: `logits.argmax(dim=1)`, or `logits > 0` for a single output. With a "
    "class for each pixel or step, `flatten()` both sides.",
    when=lambda scene: scene.passed(r"^sklearn\.metrics\.") and _given_tensors(scene),
)
RULES.add(
    "metric-needs-one-score",
    r"y should be a 1d array",
    message="ValueError: y should be a 1d array, got an array of shape (2, 2) instead.",
    section=sections.METRICS,
    cause="This function wants one value for each sample, and got a column for each class.",
    fix="For a ROC curve, pass the positive class's probability: `logits.softmax(dim=1)[:, 1]`. For classes, use "
    "`argmax(dim=1)`.",
    when=_given_tensors,
)
RULES.add(
    "plot-lengths",
    r"x and y must (have same first dimension|be the same size|can be no greater than 2D)"
    r"|Found input variables with inconsistent numbers of samples",
    message="ValueError: x and y must have same first dimension, but have shapes (4,) and (3,)",
    section=sections.MEASURING,
    cause="The two sets of values differ in length or have too many axes, so they cannot be paired.",
    fix="Take both from the same samples. Join the results of all batches with `torch.cat`, and drop a spare axis "
    "with `squeeze(1)`.",
    when=lambda scene: scene.tensors or scene.given_torch,
)
RULES.add(
    "tensor-from-tensors",
    r"only one element tensors can be converted|only integer tensors of a single element",
    message="ValueError: only one element tensors can be converted to Python scalars",
    section=sections.RESHAPING,
    cause="`torch.tensor` builds a tensor from numbers. It cannot join tensors that have several values each.",
    fix="Use `torch.stack(tensors)` for a new axis, or `torch.cat(tensors)` to join them end to end.",
    when=_constructing,
)


def _ragged(scene: Scene) -> Verdict:
    if scene.found["want"]:
        return {"rows": tr("these have {want} and {got} values", **scene.found)}
    return _constructing(scene) and {"rows": _MIXED}


_MIXED = later("this data mixes lists and single numbers")
RULES.add(
    "tensor-ragged",
    r"expected sequence of length (?P<want>\d+) at dim \d+ \(got (?P<got>\d+)\)|not a sequence",
    message="ValueError: expected sequence of length 2 at dim 1 (got 3)",
    section=sections.PADDING,
    cause="A tensor's rows are all equally long, and {rows}.",
    fix="Pad or cut them to one length. `nn.utils.rnn.pad_sequence` pads a list of tensors.",
    when=_ragged,
    example={"rows": later("these are not")},
)

RULES.add(
    "tensor-from-text",
    r"too many dimensions 'str'|invalid data type 'str'|Could not infer dtype of (numpy\.)?str"
    r"|must be real number, not str|'str' object cannot be interpreted",
    message="ValueError: too many dimensions 'str'",
    section=sections.DTYPES,
    cause="A tensor holds numbers, and this data contains text.",
    fix="Give each label or word a number first, with a dictionary or scikit-learn's `LabelEncoder`. Convert numbers "
    "that were read as text with `float(...)`.",
    when=lambda scene: _constructing(scene) or re.search("dimensions|data type|dtype", scene.text),
)
RULES.add(
    "tensor-from-sparse",
    r"sparse (array|matrix) length is ambiguous",
    message="TypeError: sparse array length is ambiguous; use getnnz() or shape[0]",
    section=sections.NUMPY,
    cause="This is a SciPy sparse matrix, such as scikit-learn's encoders return, and torch cannot read it directly.",
    fix="Make it dense first: `torch.tensor(matrix.toarray(), dtype=torch.float32)`.",
    when=lambda scene: from_torch(scene.callee),
)
RULES.add(
    "tensor-from-other",
    r"Could not infer dtype of (?P<kind>(?!NoneType|\w*Image)[\w.]+)",
    message="RuntimeError: Could not infer dtype of generator",
    section=sections.MAKING,
    cause="torch cannot make a tensor from a value of type `{kind}`.",
    fix="Give it a list of numbers or a NumPy array. `list(...)` makes a list of a generator, a set or a dictionary's "
    "values.",
)
RULES.add(
    "tensor-needs-brackets",
    r"\btensor\(\) takes 1 positional argument",
    message="TypeError: tensor() takes 1 positional argument but 3 were given",
    section=sections.TABLE,
    cause="`torch.tensor` takes all its values in one list.",
    fix="Add square brackets: `torch.tensor([1, 2, 3])`, with one more pair around several rows. For a tensor of a "
    "given shape, use `torch.zeros(2, 3)`. Pass `dtype=` by name.",
    when=torch_was_called,
)
RULES.add(
    "tensor-capital",
    r"\bnew\(\)(: data must be a sequence| received an invalid)|expected TensorOptions|legacy constructor expects",
    message="TypeError: new() received an invalid combination of arguments - got (list, dtype=torch.dtype) ...",
    section=sections.OLDER_TENSORS,
    cause="`torch.Tensor`, `FloatTensor` and `LongTensor` are old constructors. They take no `dtype` or "
    "`requires_grad`, and read a lone number as a size.",
    fix="Use `torch.tensor(data, dtype=...)`, with a small t. Convert an existing tensor with `.float()` or `.long()`.",
)
RULES.add(
    "size-given-tensor",
    r"\b(zeros|ones|rand|randn|empty)\(\): argument 'size'.*(not|type|got) (Tensor|numpy)",
    message="TypeError: zeros(): argument 'size' (position 1) must be tuple of ints, not Tensor",
    section=sections.MAKING,
    cause="This function takes a shape, and got a tensor of values.",
    fix="Pass `x.shape`, or use the `_like` form, as in `torch.zeros_like(x)`.",
)
RULES.add(
    "size-as-tuple",
    r"\b(randint|normal|full)\(\)(?: received an invalid| missing|: argument 'size'| takes)",
    message="TypeError: randint() received an invalid combination of arguments - got (int, int, int) ...",
    section=sections.MAKING,
    cause="This function needs the shape as a tuple, even for one axis.",
    fix="Write `torch.randint(0, 10, (5,))`, `torch.full((2, 3), 1.0)` or `torch.normal(0.0, 1.0, (5,))`.",
    when=torch_was_called,
)
