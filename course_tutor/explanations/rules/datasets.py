"""Datasets, and the joining of their samples into batches."""

import ast
import re

from course_tutor.explanations import sections
from course_tutor.explanations.rule import Rules, Verdict
from course_tutor.explanations.scene import Scene
from course_tutor.explanations.values import MISSING, attribute, is_a, is_class, items, tensor
from course_utils.language import later, tr

TITLE = later("Datasets")
_STACK = r"stack expects each tensor to be equal size, but got (?P<a>\[.*?\]) at entry \d+ and (?P<b>\[.*?\])"
_COLLATE = r"default_collate: batch must contain.*found (?:<class ')?(?P<kind>[\w.<]+)"
RULES = Rules()


def _given_a_pair(scene: Scene) -> Verdict:
    parts = [tensor(each) for each in items(attribute(scene.owner("_BaseDatasetFetcher"), "dataset"))[:3]]
    shapes = [each.shape for each in parts if each]
    return len(parts) == len(shapes) == 2 and shapes[0][0] == shapes[1][0] and len(shapes[0]) > len(shapes[1])


RULES.add(
    "dataset-is-pair",
    _STACK,
    message="RuntimeError: stack expects each tensor to be equal size, but got [6, 2] at entry 0 and [6] at entry 1",
    section=sections.BATCHES,
    cause="The loader was given the pair (inputs, labels), and took it for a dataset of two samples.",
    fix="Pair them row by row: `DataLoader(TensorDataset(x, y), ...)`.",
    when=_given_a_pair,
)


def _loading(scene: Scene) -> bool:
    """Whether the error came up through a DataLoader, or from a method of a Dataset."""
    return scene.passed(r"torch\.utils\.data\.") or scene.owner("Dataset") is not MISSING


def _channels_differ(scene: Scene) -> Verdict:
    a, b = scene.sizes("a"), scene.sizes("b")
    a, b = sorted((a, b), key=len)
    first, last = a[-2:] == b[1:] and {*a[:-2], b[0]}, a[:2] == b[:2] and {*a[2:], b[-1]}
    return len(b) == 3 and len(a) > 1 and any(each and each <= {1, 2, 3, 4} and each & {3, 4} for each in (first, last))


RULES.add(
    "collate-channels",
    _STACK,
    message="RuntimeError: stack expects each tensor to be equal size, but got [3, 4, 4] at entry 0 and [1, 4, "
    "4] at entry 1",
    section=sections.PHOTO_FILES,
    cause="The images in one batch have different numbers of channels, {a} and {b}: some are grey, or have "
    "transparency.",
    fix='Give them all the same channels as you load them, for example with `image.convert("RGB")`.',
    when=_channels_differ,
)


def _sizes_differ(scene: Scene) -> Verdict:
    shapes = f" ({scene.found['a']}, {scene.found['b']})" if scene.found["a"] else ""
    a, b = (scene.sizes("a"), scene.sizes("b")) if shapes else ((), ())
    advice = _RESIZE_OR_PAD
    if len(a) == len(b) == 3 and a[0] == b[0] in (1, 3) and min(a[1:]) == min(b[1:]):
        advice = tr(
            "Resize or crop pictures to one size in `__getitem__`. Give `Resize` both sides, as in `Resize((224, "
            "224))`: with one number it sets only the shorter side."
        )
    elif len(a) == len(b) == 2 and a[1] == b[1] == 4:
        advice = tr(
            "If these are each picture's boxes, keep them in lists: `collate_fn=lambda batch: tuple(zip(*batch))`. "
            "If they are sequences, pad them in a `collate_fn` with `nn.utils.rnn.pad_sequence`."
        )
    return (scene.passed("collate") or "list of batch" in scene.text) and {"shapes": shapes, "advice": advice}


_RESIZE_OR_PAD = later(
    "Resize or crop pictures to one size in `__getitem__`. For sequences, give the loader a `collate_fn` that "
    "pads each batch, as `nn.utils.rnn.pad_sequence` does, or let the tokenizer pad and truncate to a fixed "
    "`max_length`."
)


RULES.add(
    "collate-sizes",
    _STACK + r"|each element in list of batch should be of equal size|Trying to resize storage that is not resizable",
    message="RuntimeError: stack expects each tensor to be equal size, but got [2] at entry 0 and [5] at entry 1",
    section=sections.PADDING,
    cause="The DataLoader stacks samples into one tensor, and these samples differ in size{shapes}.",
    fix="{advice}",
    when=_sizes_differ,
    example={"shapes": " ([2], [5])", "advice": _RESIZE_OR_PAD},
)
RULES.add(
    "collate-none",
    _COLLATE,
    message="TypeError: default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; "
    "found <class 'NoneType'>",
    section=sections.BATCHES,
    cause="A sample, or a part of one, is None.",
    fix="Make every path through `__getitem__` end in `return x, y`, and remove unreadable samples when you build the "
    "dataset.",
    when=lambda scene: scene.found["kind"] == "NoneType",
)
RULES.add(
    "collate-image",
    _COLLATE,
    message="TypeError: default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; "
    "found <class 'PIL.Image.Image'>",
    section=sections.BATCHES,
    cause="The dataset returns PIL images, which the DataLoader cannot stack.",
    fix="Convert each to a tensor in `__getitem__`. With torchvision, pass `transform=transforms.ToTensor()` or call "
    "`to_tensor(image)`.",
    when=lambda scene: scene.found["kind"].startswith("PIL"),
)
RULES.add(
    "collate-type",
    _COLLATE,
    message="TypeError: default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; "
    "found <class 'pandas.Series'>",
    section=sections.BATCHES,
    cause="The dataset returns a value of type `{kind}`, which the DataLoader cannot stack.",
    fix="Return tensors, numbers or numeric arrays from `__getitem__`. Encode text as numbers, and convert a pandas "
    "row with `row.to_numpy(dtype=np.float32)`.",
)


def _no_samples(scene: Scene) -> Verdict:
    if scene.kind != "StopIteration":
        return True
    return attribute(scene.owner("_BaseDataLoaderIter"), "_num_yielded") == 0


RULES.add(
    "dataset-empty",
    r"num_samples should be a positive integer.*num_samples=0|^StopIteration",
    message="ValueError: num_samples should be a positive integer value, but got num_samples=0",
    section=sections.BATCHES,
    cause="The dataset is empty. Usually a path, a file extension or a filter matched nothing.",
    fix="Print `len(dataset)`, and mend the path or the filter until it finds your samples. With `drop_last=True` it "
    "needs at least one full batch.",
    when=_no_samples,
)
RULES.add(
    "dataset-class-given",
    r"object of type '(type|ABCMeta|function|method)' has no len",
    message="TypeError: object of type 'type' has no len()",
    section=sections.BATCHES,
    cause="The loader was given the dataset's class, or a function, instead of a dataset.",
    fix="Call it to make the dataset: `DataLoader(MyDataset(...))`.",
    when=lambda scene: scene.passed(r"torch\.utils\.data\.") or is_class(scene.subject, "Dataset"),
)


def _lacks_method(scene: Scene) -> Verdict:
    raised_in_loader = bool(scene.frames) and scene.frames[0].module.startswith("torch.utils.data")
    return scene.found["kind"] != "DataLoader" and (raised_in_loader or scene.given("Dataset"))


RULES.add(
    "dataset-no-len",
    r"object of type '(?P<kind>\w+)' has no len",
    message="TypeError: object of type 'Rows' has no len()",
    section=sections.BATCHES,
    cause="`{kind}` has no `__len__`, so nothing can tell how many samples it holds.",
    fix="Define `def __len__(self):`, with two underscores on each side, and return the number of samples. Turn a "
    "generator or a `zip` into a list first.",
    when=_lacks_method,
)
RULES.add(
    "dataset-no-getitem",
    r"should implement __getitem__|'(?P<kind>\w+)' object is not subscriptable",
    message="NotImplementedError: Subclasses of Dataset should implement __getitem__.",
    section=sections.BATCHES,
    cause="The dataset has no `__getitem__`, so a sample cannot be fetched from it.",
    fix="Define `def __getitem__(self, index):` in the class. Check the spelling, the two underscores on each side, "
    "and the indentation.",
    when=lambda scene: not scene.found["kind"] or _lacks_method(scene),
)
RULES.add(
    "dataset-getitem-arguments",
    r"__(getitem|len)__\(\) (takes|missing)",
    message="TypeError: Rows.__getitem__() takes 1 positional argument but 2 were given",
    section=sections.BATCHES,
    cause="A dataset's methods are called with fixed arguments, and this one declares others.",
    fix="Write `def __getitem__(self, index):` and `def __len__(self):`.",
    when=lambda scene: _loading(scene) or scene.given("Dataset"),
)
RULES.add(
    "dataset-attribute",
    r"'(?P<kind>\w+)' object has no attribute '(?P<name>\w+)'",
    message="AttributeError: 'Rows' object has no attribute 'rows'",
    section=sections.BATCHES,
    cause="The dataset `{kind}` uses `self.{name}`, which was never assigned.",
    fix="Assign it in `__init__`, with the `self.`, and check that `__init__` has two underscores on each side. Then "
    "make the dataset again.",
    when=lambda scene: is_a(scene.subject, "Dataset") and scene.code.startswith("self."),
)
RULES.add(
    "dataset-len-type",
    r"object cannot be interpreted as an integer",
    message="TypeError: 'torch.Size' object cannot be interpreted as an integer",
    section=sections.BATCHES,
    cause="The dataset's `__len__` does not return a whole number.",
    fix="Return the number of samples, as in `return len(self.x)`.",
    when=lambda scene: scene.passed(r"data\.sampler\.") or (scene.called == "len" and scene.given("Dataset")),
)
RULES.add(
    "dataset-pandas-index",
    r"^KeyError: \d+$",
    message="KeyError: 0",
    section=sections.BATCHES,
    cause="The loader asks for samples by position, but square brackets on pandas data look up a label or a column. "
    "After a split or a filter, the labels have gaps.",
    fix="Use `.iloc[index]`, or convert the data once with `.to_numpy()`. Wrap a table in tensors and a "
    "`TensorDataset` rather than passing it to the loader.",
    when=lambda scene: _loading(scene) and scene.passed(r"\bpandas\."),
)


def _reading_sample(scene: Scene) -> bool:
    return _loading(scene) and scene.passed(r"__getitem__$|\.fetch\.")


def _index_ran_out(scene: Scene) -> Verdict:
    """Whether it was the sample's own index, and not some other, that went too far."""
    frame = scene.frame
    if scene.worker_trace or not frame or frame.function != "__getitem__":
        return _reading_sample(scene) and bool(re.search(r"dimension 0|axis 0|list index|positional", scene.text))
    index = frame.code.co_varnames[1]
    return _loading(scene) and any(
        isinstance(node, ast.Name) and node.id == index for each in frame.operands[1:] for node in ast.walk(each)
    )


RULES.add(
    "dataset-len-too-large",
    r"^IndexError.*out.of.(bounds|range)",
    message="IndexError: index 3 is out of bounds for dimension 0 with size 3",
    section=sections.BATCHES,
    cause="The loader asked for a sample that the data does not have: `__len__` promises more than `__getitem__` can "
    "give.",
    fix="Return the real number of samples from `__len__`, and check that inputs and labels are equally long. With "
    "sliding windows, subtract the window's length.",
    when=_index_ran_out,
)
RULES.add(
    "dataset-file-missing",
    r"^FileNotFoundError.*No such file",
    message="FileNotFoundError: [Errno 2] No such file or directory: 'no_such_folder/0.png'",
    section=sections.BATCHES,
    cause="The dataset tried to open a file that is not there.",
    fix="Print the path that `__getitem__` builds. Check its folder and extension; a relative path starts from "
    "`Path.cwd()`.",
    when=_loading,
)
RULES.add(
    "dataset-no-transform",
    r"'NoneType' object is not callable",
    message="TypeError: 'NoneType' object is not callable",
    section=sections.BATCHES,
    cause="`__getitem__` calls something that is None, such as a transform that was never passed in.",
    fix="Pass it when you make the dataset, or call it only `if self.transform is not None`.",
    when=lambda scene: _reading_sample(scene) and scene.code.startswith("self."),
)
RULES.add(
    "tensor-dataset-lengths",
    r"Size mismatch between tensors",
    message="AssertionError: Size mismatch between tensors",
    section=sections.BATCHES,
    cause="The tensors given to `TensorDataset` have different numbers of rows.",
    fix="Give each one row for each sample, on its first axis. Check that inputs and labels come from the same split.",
)
RULES.add(
    "tensor-dataset-arrays",
    r"object is not callable|no attribute 'size'",
    message="TypeError: 'int' object is not callable",
    section=sections.BATCHES,
    cause="`TensorDataset` takes tensors, not NumPy arrays, tables or lists.",
    fix="Convert each first: `torch.as_tensor(x, dtype=torch.float32)`, after `.to_numpy()` for pandas data.",
    when=lambda scene: is_a(scene.owner("TensorDataset"), "TensorDataset") and scene.passed(r"dataset\.__init__"),
)
RULES.add(
    "split-lengths",
    r"Sum of input lengths does not equal|^TypeError|Fraction at index",
    message="ValueError: Sum of input lengths does not equal the length of the input dataset!",
    section=sections.SPLITTING,
    cause="`random_split` needs a list of whole numbers that add up to the dataset's length, or of fractions that add "
    "up to 1.",
    fix="Pass fractions, as in `random_split(dataset, [0.8, 0.2])`, or compute the last length as what is left.",
    when=lambda scene: "Sum of" in scene.text or scene.passed(r"dataset\.random_split"),
)
RULES.add(
    "subset-attribute",
    r"'Subset' object has no attribute '(?!to'|shape')(?P<name>\w+)'",
    message="AttributeError: 'Subset' object has no attribute 'targets'",
    section=sections.SPLITTING,
    cause="A split dataset only fetches samples. It does not pass on attributes such as `{name}`.",
    fix="Go through the original: `subset.dataset.{name}`. The rows that belong to the split are in `subset.indices`.",
)
RULES.add(
    "joined-attribute",
    r"'ConcatDataset' object has no attribute '(?!to'|shape')(?P<name>\w+)'",
    message="AttributeError: 'ConcatDataset' object has no attribute 'targets'",
    section=sections.SPLITTING,
    cause="A joined dataset only fetches samples. It does not pass on attributes such as `{name}`.",
    fix="Ask each of its parts: `[part.{name} for part in joined.datasets]`.",
)
RULES.add(
    "transform-order",
    r"pic should be (PIL Image|Tensor)|img should be (PIL Image|Tensor)|Input tensor should be a (torch"
    r"|float) tensor|pic should (be 2/3 dimensional|not have > 4 channels)",
    message="TypeError: pic should be PIL Image or ndarray. Got <class 'torch.Tensor'>",
    section=sections.PHOTO_FILES,
    cause="An image transform got the wrong kind of image. Each takes a PIL image, an array or a tensor, and passes "
    "its result to the next.",
    fix="Start from a PIL image, call `ToTensor()` exactly once, and put `Normalize` after it. `ToPILImage` takes one "
    "picture with no batch axis: a tensor of (C, H, W), or an array of (H, W, C).",
)
RULES.add(
    "image-folder",
    r"Couldn't find any class folder|Found no valid file for the classes|Found 0 files in subfolders",
    message="FileNotFoundError: Couldn't find any class folder in photos/train.",
    section=sections.BATCHES,
    cause="`ImageFolder` expects one subfolder of images for each class, and found a class or a folder without them.",
    fix="Point it at the folder above the class folders, as in `train/cat/1.jpg`, and remove strays such as "
    "`.ipynb_checkpoints`.",
)
