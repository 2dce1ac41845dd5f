"""Count the memory that tensor operations ask for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _NewBytes(TorchFunctionMode):
    total = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        inputs = [each for each in (*args, *kwargs.values()) if isinstance(each, torch.Tensor)]
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor):
            storage = result.untyped_storage()
            if all(storage.data_ptr() != each.untyped_storage().data_ptr() for each in inputs):
                self.total += storage.nbytes()
        return result


@contextmanager
def report_new_bytes(label: str) -> Iterator[None]:
    """Print the size of the new storages that the block's operations return. Their inner scratch space is not seen."""
    with _NewBytes() as counter:
        yield
    print(f"{label:<24}{counter.total:>10,} new bytes")
