"""Batches and the training loop."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import nn
from tqdm.auto import trange

Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]
Score = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # (outputs, y) -> a mean over the rows


class TensorBatches:
    """Batches cut straight from tensors in memory."""

    def __init__(self, x: torch.Tensor, y: torch.Tensor, batch_size: int, shuffle: bool = False):
        if len(x) != len(y):
            raise ValueError(f"x has {len(x)} rows but y has {len(y)}.")
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
        self.x, self.y, self.batch_size, self.shuffle = x, y, batch_size, shuffle

    def __len__(self) -> int:
        return math.ceil(len(self.x) / self.batch_size)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        x, y = self.x, self.y
        if self.shuffle:
            order = torch.randperm(len(x))
            x, y = x[order], y[order]
        for start in range(0, len(x), self.batch_size):
            yield x[start : start + self.batch_size], y[start : start + self.batch_size]


def run_epoch(
    model: nn.Module,
    batches: Batches,
    loss_fn: Score,
    optimizer: torch.optim.Optimizer | None = None,
    metrics: dict[str, Score] | None = None,
) -> dict[str, float]:
    """One pass over the batches: training with an optimizer, evaluation without. Returns means per row."""
    model.train(optimizer is not None)
    device = next(model.parameters()).device
    totals: dict[str, float] = defaultdict(float)
    rows = 0
    with torch.set_grad_enabled(optimizer is not None):
        for x, y in batches:
            x, y = x.to(device), y.to(device)
            outputs = model(x)
            loss = loss_fn(outputs, y)
            if optimizer is not None:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            rows += len(x)
            totals["loss"] += loss.item() * len(x)
            for name, metric in (metrics or {}).items():
                totals[name] += float(metric(outputs.detach(), y)) * len(x)
    if rows == 0:
        raise ValueError("There are no rows in these batches.")
    return {name: total / rows for name, total in totals.items()}


def predict(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    """The model's outputs for x in eval mode, on the CPU and without a graph."""
    model.eval()
    with torch.no_grad():
        return model(x.to(next(model.parameters()).device)).cpu()


def fit(
    model: nn.Module,
    train: Batches,
    valid: Batches,
    loss_fn: Score,
    optimizer: torch.optim.Optimizer,
    *,
    epochs: int,
    patience: int | None = None,
    scheduler: torch.optim.lr_scheduler.LRScheduler | None = None,
    metrics: dict[str, Score] | None = None,
    progress: bool = False,
) -> dict[str, list[float]]:
    """Train, and return the history: "train_loss", "valid_loss", "lr" and each metric, per epoch.

    With `patience`, stop after that many epochs without a better validation loss, and end on the best weights.
    """
    # A generator would be used up after one epoch, so keep what it yields.
    train, valid = (list(data) if isinstance(data, Iterator) else data for data in (train, valid))
    history = defaultdict(list)
    best_loss, best_epoch, best_state = math.inf, -1, None
    for epoch in trange(epochs, unit="epoch") if progress else range(epochs):
        history["lr"].append(optimizer.param_groups[0]["lr"])
        for name, value in run_epoch(model, train, loss_fn, optimizer, metrics).items():
            history[f"train_{name}"].append(value)
        for name, value in run_epoch(model, valid, loss_fn, None, metrics).items():
            history[f"valid_{name}"].append(value)
        valid_loss = history["valid_loss"][-1]

        if isinstance(scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
            scheduler.step(valid_loss)
        elif scheduler is not None:
            scheduler.step()

        if patience is not None:
            if valid_loss < best_loss:  # False for NaN
                best_loss, best_epoch, best_state = valid_loss, epoch, copy.deepcopy(model.state_dict())
            elif epoch - best_epoch >= patience:
                break
    if best_state is not None:
        model.load_state_dict(best_state)
    return dict(history)
