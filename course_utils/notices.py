"""Keeping other libraries' notices out of a lesson."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Notices about the libraries' own insides, on which a learner cannot act. Each is named, so that any other still shows.
WARNINGS = [
    "`isinstance(treespec, LeafSpec)` is deprecated",  # torch.onnx.export, on torch 2.11 to 2.13
    "The given buffer is not writable",  # torch.export.load, on torch 2.11
]
# Apart from those, which also serve as Python's -W options, where a colon would end the text.
SOLVER_OPTION = "Unknown solver options: iprint"  # every LogisticRegression of scikit-learn 1.6, beside SciPy 1.18
NEW_CHARDET = r"urllib3 \(.*\) or chardet \(.* doesn't match"  # a pattern: Colab's requests, once chardet is upgraded
_LEAK_REPORT = re.compile(r"nanobind: leaked .*?refleaks\.html\s*", re.DOTALL)  # as a process with triton 3.9 ends
_LOG_LINES = {
    "torchao": "Failed to load",  # its compiled GPU kernels
    "torch.utils._pytree": "is an Enum subclass",  # importing torchao
    "torch.distributed.elastic.multiprocessing.redirects": "Redirects are currently not",  # the same, on macOS
    "torch.onnx._internal.exporter._registration": "torchvision is not installed",
    "torch.fx.experimental.symbolic_shapes": "Unable to find user code",  # beside an export's real error
}


def without_known_notices(stderr: str) -> str:
    """What another process wrote, less what no filter inside it can hide."""
    return _LEAK_REPORT.sub("", stderr)


@contextmanager
def hide_known_notices() -> Iterator[None]:
    """Hide the few warnings and log lines listed at the top of this module, and no others."""
    with warnings.catch_warnings(), ExitStack() as undo:
        for start in (*WARNINGS, SOLVER_OPTION):
            warnings.filterwarnings("ignore", re.escape(start))
        # At torchao's first import on Python 3.12 or newer, if its installer has not compiled it.
        warnings.filterwarnings("ignore", ".*invalid escape sequence", SyntaxWarning, ".*torchao")
        for name, text in _LOG_LINES.items():

            def is_news(record: logging.LogRecord, text: str = text) -> bool:
                return text not in record.getMessage()

            logging.getLogger(name).addFilter(is_news)
            undo.callback(logging.getLogger(name).removeFilter, is_news)
        yield
