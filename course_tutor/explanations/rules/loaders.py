"""DataLoaders, their batches and their workers."""

import ast
import re
from collections.abc import Callable

from course_tutor.explanations import sections
from course_tutor.explanations.rule import LATE, Rules, Verdict
from course_tutor.explanations.rules.clues import ANY_MISUSE, comes_from_loader, holds_tensors, instead_of_tensor
from course_tutor.explanations.scene import Scene
from course_tutor.explanations.values import MISSING, is_a, is_class, items
from course_tutor.learner_code import is_taught
from course_utils.language import later, tr

TITLE = later("DataLoaders and batches")
RULES = Rules()


RULES.add(
    "loader-next",
    r"DataLoader(Iter)?' object has no attribute 'next'",
    message="AttributeError: '_SingleProcessDataLoaderIter' object has no attribute 'next'",
    section=sections.BATCHES,
    cause="Old tutorials call `.next()` on a loader's iterator, and that method has been removed.",
    fix="Use Python's own function: `x, y = next(iter(loader))`.",
)
RULES.add(
    "loader-not-indexable",
    r"'DataLoader' object is not (subscriptable|an iterator|callable)"
    r"|'DataLoader' object does not support indexing",
    message="TypeError: 'DataLoader' object is not subscriptable",
    section=sections.BATCHES,
    cause="A DataLoader can only be looped over. It cannot be indexed, called or passed to `next`, nor used as a "
    "dataset.",
    fix="Get one batch with `next(iter(loader))`, and one sample with `loader.dataset[0]`. Split or wrap the dataset, "
    "not the loader.",
)


def _loader_for_batch(scene: Scene) -> Verdict:
    kind = instead_of_tensor(scene)
    return (
        bool(kind)
        and any(
            is_a(each, "DataLoader", "Dataset") and type(each).__name__ == kind
            for each in [*scene.operands, *scene.layer_args]
        )
        or kind in ("DataLoader", "TensorDataset", "Subset")
    )


RULES.add(
    "loader-is-not-a-batch",
    ANY_MISUSE,
    message="AttributeError: 'DataLoader' object has no attribute 'shape'",
    section=sections.BATCHES,
    cause="A loader or a dataset was used as if it were a tensor. It only hands out batches or samples.",
    fix="Loop over the loader, `for x, y in loader:`, and use or move `x` and `y`. For one batch, use "
    "`next(iter(loader))`; for the size, `len(dataset)`.",
    when=_loader_for_batch,
)
RULES.add(
    "loader-attribute",
    r"'DataLoader' object has no attribute '(?P<name>\w+)'",
    message="AttributeError: 'DataLoader' object has no attribute 'classes'",
    section=sections.BATCHES,
    cause="A DataLoader has no `{name}`. It only hands out batches.",
    fix="If that belongs to the dataset, ask the dataset: `loader.dataset.{name}`.",
)
RULES.add(
    "loader-used-up",
    r"^StopIteration",
    message="StopIteration",
    section=sections.BATCHES,
    cause="This iterator has handed out all its batches. It goes through the data once.",
    fix="Loop with `for x, y in loader:`, which starts afresh each time, or call `iter(loader)` again.",
    when=lambda scene: scene.passed(r"torch\.utils\.data\.dataloader"),
)
RULES.add(
    "loader-shuffle-and-sampler",
    r"sampler option is mutually exclusive",
    message="ValueError: sampler option is mutually exclusive with shuffle",
    section=sections.BATCHES,
    cause="A sampler already decides the order of the samples, so the loader cannot also be told to shuffle.",
    fix="Leave out `shuffle=True`. With a `batch_sampler`, leave out `batch_size` and `drop_last` too.",
)
RULES.add(
    "loader-shuffle-stream",
    r"DataLoader with IterableDataset: expected unspecified",
    message="ValueError: DataLoader with IterableDataset: expected unspecified shuffle option, but got shuffle=True",
    section=sections.BATCHES,
    cause="An `IterableDataset` is a stream with no positions, so the loader cannot shuffle or sample it.",
    fix="Leave out `shuffle` and `sampler`, or write a `Dataset` with `__len__` and `__getitem__`.",
)


def _labels_passed_apart(scene: Scene) -> Verdict:
    if not is_class(scene.callee, "DataLoader") or len(getattr(scene.step.node, "args", ())) < 2:
        return None
    if scene.operands[1] is MISSING:
        return "multiple values for argument 'batch_size'" in scene.text
    return is_a(scene.operands[1], "Tensor", "ndarray", "list", "Series", "DataFrame")


RULES.add(
    "loader-given-labels",
    ANY_MISUSE,
    message="TypeError: DataLoader.__init__() got multiple values for argument 'batch_size'",
    section=sections.BATCHES,
    cause="A DataLoader takes one dataset. The labels came as its second argument, which is `batch_size`.",
    fix="Pair the inputs and labels first: `DataLoader(TensorDataset(x, y), batch_size=32)`.",
    when=_labels_passed_apart,
)
RULES.add(
    "loader-batch-size",
    r"batch_size should be a positive integer",
    message="ValueError: batch_size should be a positive integer value, but got batch_size=2.0",
    section=sections.BATCHES,
    cause="The loader's second argument, `batch_size`, must be a whole number above 0.",
    fix="Use `//` if you compute it. Inputs and labels go in together: `DataLoader(TensorDataset(x, y), "
    "batch_size=32)`.",
)
RULES.add(
    "loader-worker-options",
    r"option needs num_workers > 0|prefetch_factor option could only be specified",
    message="ValueError: persistent_workers option needs num_workers > 0",
    section=sections.WORKERS,
    cause="This option is about worker processes, and the loader has none.",
    fix="Leave the option out, or set `num_workers` above 0.",
)


def _unpacks_batch(scene: Scene) -> Verdict:
    if scene.frames and is_taught(scene.frames[0].code.co_filename):
        return {
            "advice": tr(
                "`fit` and `run_epoch` take batches of `(x, y)`. For other parts, such as lengths or a mask, write "
                "your own loop. Without labels, pass the inputs as the targets too."
            )
        }
    drawn = re.match(r"next\(|\w+$", scene.code) and re.search(r"^next\(", scene.history, re.M)
    return bool(drawn) and scene.step.unpacks and comes_from_loader(scene) and {"advice": _NAME_EACH_PART}


_NAME_EACH_PART = later(
    "Look at `next(iter(loader))`, and write one name for each part. For inputs with labels, use `TensorDataset(x, "
    "y)`. With `enumerate`, write `for i, (x, y) in enumerate(loader)`."
)


RULES.add(
    "batch-unpacking",
    r"values to unpack \(expected (?P<names>\d+)",
    message="ValueError: too many values to unpack (expected 2)",
    section=sections.BATCHES,
    cause="Each batch was unpacked into {names} names, but it has as many parts as the dataset's `__getitem__` "
    "returns.",
    fix="{advice}",
    when=_unpacks_batch,
    example={"advice": _NAME_EACH_PART},
)


def _batch_is(*kinds: str) -> Callable[[Scene], Verdict]:
    return lambda scene: instead_of_tensor(scene) in kinds and comes_from_loader(scene)


RULES.add(
    "batch-enumerated",
    ANY_MISUSE,
    message="TypeError: linear(): argument 'input' (position 1) must be Tensor, not int",
    section=sections.BATCHES,
    cause="`enumerate` gives a count and a batch, and the count was taken for the inputs.",
    fix="Write `for i, (x, y) in enumerate(loader):`, or leave `enumerate` out.",
    when=lambda scene: "next(enumerate(" in scene.history and _batch_is("int")(scene),
)


def _loops_over_dataset(scene: Scene) -> Verdict:
    if instead_of_tensor(scene) not in ("int", "float", "int64"):
        return None
    looped = [scene.value(ast.Name(name)) for name in re.findall(r"(?m)^next\((?:iter\()?(\w+)\)", scene.history)]
    return any(is_a(each, "Dataset") for each in looped)


RULES.add(
    "batch-from-dataset",
    ANY_MISUSE,
    message="AttributeError: 'int' object has no attribute 'to'",
    section=sections.BATCHES,
    cause="This is one sample straight from the dataset, and its label is a plain number. It is the loader that makes "
    "batches of tensors.",
    fix="Loop over a loader instead: `for x, y in DataLoader(dataset, batch_size=32):`.",
    when=_loops_over_dataset,
)


def _labels_are_text(scene: Scene) -> Verdict:
    given = [*scene.operands, *scene.layer_args]
    has_text = any(is_a(member, "str") for value in given for member in items(value)[:1])
    return has_text and _batch_is("tuple", "list")(scene)


RULES.add(
    "batch-text-labels",
    ANY_MISUSE,
    message="AttributeError: 'tuple' object has no attribute 'to'",
    section=sections.BATCHES,
    cause="The labels are text, so the loader put them in a tuple instead of a tensor.",
    fix="Turn each into a class number in the dataset, with a dictionary such as `class_to_index[label]`.",
    when=_labels_are_text,
)


def _whole_batch(scene: Scene) -> Verdict:
    return any(map(holds_tensors, [*scene.operands, *scene.layer_args])) and _batch_is("list")(scene)


RULES.add(
    "batch-is-list",
    ANY_MISUSE,
    message="TypeError: linear(): argument 'input' (position 1) must be Tensor, not list",
    section=sections.BATCHES,
    cause="This is a list of tensors, not one tensor. A loader gives a list with an entry for each part of a sample, "
    "even if there is only one.",
    fix="Unpack it: `for x, y in loader:`, or `for (x,) in loader:`. If `__getitem__` returns a list of numbers, make "
    "that a tensor there.",
    when=_whole_batch,
)
RULES.add(
    "batch-is-dict",
    ANY_MISUSE,
    message="AttributeError: 'str' object has no attribute 'to'",
    section=sections.BATCHES,
    cause="A dictionary or a piece of text from the loader was used as a tensor. Unpacking a dictionary gives its "
    "keys, not its values.",
    fix='Loop with `for batch in loader:`, and pick each tensor by its key, as in `batch["x"].to(device)`.',
    when=_batch_is("dict", "str"),
)
RULES.add(
    "worker-pickling",
    r"Can't pickle|cannot pickle|Can't get (local object|attribute)",
    message="PicklingError: Can't pickle <function <lambda>>: attribute lookup <lambda> on __main__ failed",
    section=sections.WORKERS,
    cause="On Windows and macOS, and everywhere from Python 3.14, a loader sends its dataset to each worker by "
    "pickling it. That fails for lambdas, open files, and anything defined in a notebook or inside a function.",
    fix="Use `num_workers=0`, or move the dataset's class and its functions to the top level of a `.py` file and "
    "import them.",
    when=lambda scene: scene.passed(r"torch\.utils\.data\.dataloader"),
)
RULES.add(
    "worker-memory",
    r"DataLoader worker.*(Bus error|shared memory|signal: Killed)|unable to (write to file"
    r"|allocate shared memory).*torch_",
    message="RuntimeError: DataLoader worker (pid 81) is killed by signal: Bus error. It is possible that "
    "dataloader's workers are out of shared memory.",
    section=sections.WORKERS,
    cause="A loader's worker ran out of memory, or of the shared memory through which it hands batches over.",
    fix="Use fewer workers or `num_workers=0`, and smaller batches. In Docker, raise `--shm-size`.",
)
RULES.add(
    "worker-died",
    r"DataLoader worker \(pid.*(exited unexpectedly|is killed)"
    r"|before the\s+current process has finished its bootstrapping",
    message="RuntimeError: DataLoader worker (pid(s) 4120, 9932) exited unexpectedly",
    section=sections.WORKERS,
    cause="A loader's worker process died. On Windows and macOS, and everywhere from Python 3.14, workers cannot "
    "use a dataset that is defined in a notebook. Otherwise it may have run out of memory.",
    fix="Set `num_workers=0`, which also shows any real error. To use workers, import the dataset from a `.py` file, "
    'and in a script put the training under `if __name__ == "__main__":`.',
)
RULES.add(
    "worker-error",
    r"^(?P<kind>\w+):",
    message="ValueError: Caught ValueError in DataLoader worker process 0.",
    section=sections.TRACEBACK,
    cause="`{kind}` was raised in one of the loader's workers, most likely in the dataset's `__getitem__`. The real "
    "line is at the end of the 'Original Traceback'.",
    fix="Set `num_workers=0`, or try `dataset[0]`, to get an ordinary traceback, and mend that line.",
    when=lambda scene: bool(scene.worker_trace) and "replica" not in scene.worker_trace,
    turn=LATE,
)
