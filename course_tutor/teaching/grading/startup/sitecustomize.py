"""Hides Apple's GPU from a submission's kernel, and from every Python that it starts.

CUDA has an environment variable for this and MPS has none, so the grader puts this folder on their PYTHONPATH.
"""

import functools
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import Any


def _hide_accelerators(torch: Any) -> None:
    torch._C._mps_is_available = lambda: False
    torch._C._accelerator_getAccelerator = lambda: None
    for module in (torch.backends.mps, torch.mps, torch.accelerator):
        module.is_available = functools.cache(lambda: False)  # as torch has it: 2.16 looks inside the cache's wrapper
    torch.accelerator.current_accelerator = lambda check_available=False: None


class _AfterImport:
    """A process that never imports torch should not pay for it."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "torch":
            return None
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, others))
        execute = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            _hide_accelerators(module)

        spec.loader.exec_module = exec_module
        return spec


def _start() -> None:
    elsewhere = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    hidden = importlib.machinery.PathFinder.find_spec(__name__, elsewhere)  # the installation may have one of its own
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
    if "torch" in sys.modules:
        _hide_accelerators(sys.modules["torch"])
    else:
        sys.meta_path.insert(0, _AfterImport())


if __name__ == "sitecustomize":
    _start()
