"""Batches and the training loop, as chapter 07 builds them.

Generated from the `export` cells of notebooks/07_training_loop.py by `python run.py build`. Edit them there.
"""

import copy
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import nn
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from tqdm.auto import tqdm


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


Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]
Score = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # (outputs, y) -> a batch's mean


def run_epoch(
    model: nn.Module,
    batches: Batches,
    loss_fn: Score,
    optimizer: torch.optim.Optimizer | None = None,
    metrics: dict[str, Score] | None = None,
) -> dict[str, float]:
    """One pass: training with an optimizer, evaluation without. Returns means per row."""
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
    """The model's outputs for x in evaluation mode, on the CPU and without a graph."""
    model.eval()
    with torch.no_grad():
        return model(x.to(next(model.parameters()).device)).cpu()


class EarlyStopping:
    """Keeps a model's best weights, and says when `patience` epochs in a row were no better."""

    def __init__(self, model: nn.Module, patience: int):
        self.model, self.patience = model, patience
        self.best_loss, self.bad_epochs = math.inf, 0
        self.best_state: dict[str, torch.Tensor] | None = None

    def should_stop(self, loss: float) -> bool:
        if loss < self.best_loss:
            self.best_loss, self.bad_epochs = loss, 0
            self.best_state = copy.deepcopy(self.model.state_dict())
            return False
        self.bad_epochs += 1
        return self.bad_epochs >= self.patience

    def restore(self) -> None:
        if self.best_state is not None:
            self.model.load_state_dict(self.best_state)


def fit(
    model: nn.Module,
    train: Batches,
    valid: Batches,
    loss_fn: Score,
    optimizer: torch.optim.Optimizer,
    *,
    epochs: int,
    patience: int | None = None,
    scheduler: LRScheduler | None = None,
    metrics: dict[str, Score] | None = None,
    progress: bool = False,
) -> dict[str, list[float]]:
    """Train, and return each epoch's "lr", "train_loss", "valid_loss" and metrics.

    With `patience`, stop early and end on the weights with the lowest validation loss.
    """
    # A generator would be used up after one epoch, so keep what it yields.
    train, valid = (list(b) if isinstance(b, Iterator) else b for b in (train, valid))
    history = defaultdict(list)
    stopping = None if patience is None else EarlyStopping(model, patience)

    for _ in tqdm(range(epochs), unit="epoch", file=sys.stdout, disable=not progress):
        history["lr"].append(optimizer.param_groups[0]["lr"])
        for name, value in run_epoch(model, train, loss_fn, optimizer, metrics).items():
            history[f"train_{name}"].append(value)
        for name, value in run_epoch(model, valid, loss_fn, None, metrics).items():
            history[f"valid_{name}"].append(value)

        valid_loss = history["valid_loss"][-1]
        if isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step(valid_loss)
        elif scheduler is not None:
            scheduler.step()
        if stopping and stopping.should_stop(valid_loss):
            break

    if stopping:
        stopping.restore()
    return dict(history)
