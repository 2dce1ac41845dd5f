import copy
import math
import random

import torch
from torch.utils.data import TensorDataset

from tests.answers import equivalent, right, wrong


def update(loss, optimizer):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


def batch_losses(model, batches, loss_fn):
    return [(loss_fn(model(x), y).item(), len(y)) for x, y in batches]


def replay(losses, patience, is_better):
    best, best_epoch = math.inf, 0
    for epoch, loss in enumerate(losses, 1):
        if is_better(loss, best):
            best, best_epoch = loss, epoch
        elif epoch - best_epoch >= patience:
            break
    return epoch


reused = {}


@right("NextValue")
def _(series, size):
    return TensorDataset(series.unfold(0, size, 1)[:-1], series[size:])


@right("NextValue")
def _(series, size):
    return [[series[i - size : i].clone(), series[i]] for i in range(size, len(series))]


@wrong("NextValue", "one_too_many")
def _(series, size):
    return [(window, window[-1]) for window in series.unfold(0, size, 1)]


@wrong("NextValue", "no_overlap")
def _(series, size):
    return [(window, window[-1]) for window in series.unfold(0, size, size)]


@wrong("NextValue", "target_in_window")
def _(series, size):
    return TensorDataset(series.unfold(0, size, 1)[:-1], series[size - 1 : -1])


@wrong("NextValue")
def _(series, size):
    return TensorDataset(series.unfold(0, size, 1)[:-1], series[size:, None])


@right("train_step")
def _(model, x, y, loss_fn, optimizer):
    model.train()
    model.zero_grad(set_to_none=False)
    loss = loss_fn(model(x), y)
    value = float(loss.detach())
    loss.backward()
    optimizer.step()
    return value


@right("train_step")
def _(model, x, y, loss_fn, optimizer):
    loss = loss_fn(model(x), y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


@wrong("train_step", "no_update")
def _(model, x, y, loss_fn, optimizer):
    loss = loss_fn(model(x), y)
    loss.backward()
    optimizer.zero_grad()
    optimizer.step()
    return loss.item()


@wrong("train_step", "not_cleared")
def _(model, x, y, loss_fn, optimizer):
    loss = loss_fn(model(x), y)
    loss.backward()
    optimizer.step()
    return loss.item()


@wrong("train_step", "eval_mode")
def _(model, x, y, loss_fn, optimizer):
    return update(loss_fn(model.eval()(x), y), optimizer).item()


@wrong("train_step", "returned_a_tensor")
def _(model, x, y, loss_fn, optimizer):
    return update(loss_fn(model(x), y), optimizer)


@wrong("train_step", "loss_after_update")
def _(model, x, y, loss_fn, optimizer):
    update(loss_fn(model(x), y), optimizer)
    return loss_fn(model(x), y).item()


@wrong("train_step")
def _(model, x, y, loss_fn, optimizer):
    return update(loss_fn(model(x), y), type(optimizer)(model.parameters(), lr=optimizer.defaults["lr"])).item()


@wrong("train_step")
def _(model, x, y, loss_fn, optimizer):
    return update(torch.nn.functional.mse_loss(model(x), y), optimizer).item()


@right("mean_loss")
def _(model, batches, loss_fn):
    x, y = (torch.cat(part) for part in zip(*batches))
    return loss_fn(model.eval()(x), y).item()


@right("mean_loss")
def _(model, batches, loss_fn):
    was_training = model.training
    with torch.inference_mode():
        pairs = batch_losses(model.eval(), batches, loss_fn)
    model.train(was_training)
    return sum(loss * rows for loss, rows in pairs) / sum(rows for _, rows in pairs)


@wrong("mean_loss", "training_mode")
def _(model, batches, loss_fn):
    with torch.no_grad():
        pairs = batch_losses(model, batches, loss_fn)
    return sum(loss * rows for loss, rows in pairs) / sum(rows for _, rows in pairs)


@wrong("mean_loss", "model_changed")
def _(model, batches, loss_fn):
    x, y = (torch.cat(part) for part in zip(*batches))
    return update(loss_fn(model.eval()(x), y), torch.optim.SGD(model.parameters(), 0.1)).item()


@wrong("mean_loss", "returned_a_tensor")
def _(model, batches, loss_fn):
    return sum(loss_fn(model.eval()(x), y) * len(x) for x, y in batches) / sum(len(x) for x, _ in batches)


@wrong("mean_loss", "mean_of_means")
def _(model, batches, loss_fn):
    return sum(loss for loss, _ in batch_losses(model.eval(), batches, loss_fn)) / len(batches)


@wrong("mean_loss", "divided_twice")
def _(model, batches, loss_fn):
    losses, sizes = zip(*batch_losses(model.eval(), batches, loss_fn))
    return sum(losses) / sum(sizes)


@wrong("mean_loss", "last_batch_only")
def _(model, batches, loss_fn):
    return batch_losses(model.eval(), batches, loss_fn)[-1][0]


@right("snapshot")
def _(model):
    return copy.deepcopy(model.state_dict())


@right("snapshot")
def _(model):
    return copy.deepcopy(model).state_dict()


@wrong("snapshot", "follows_the_model")
def _(model):
    return model.state_dict()


@wrong("snapshot", "follows_the_model")
def _(model):
    return model.state_dict().copy()


@wrong("snapshot", "follows_the_model")
def _(model):
    return {name: tensor.detach().cpu() for name, tensor in model.state_dict().items()}


@wrong("snapshot", "follows_the_model")
def _(model):
    return model.state_dict() | {name: p.detach().clone() for name, p in model.named_parameters()}


@wrong("snapshot", "follows_the_model")
def _(model):
    reused.clear()
    reused.update(copy.deepcopy(model.state_dict()))
    return reused


@wrong("snapshot", "buffers_missing")
def _(model):
    return {name: p.detach().clone() for name, p in model.named_parameters()}


@wrong("snapshot", "returned_a_model")
def _(model):
    return copy.deepcopy(model)


@wrong("snapshot")
def _(model):
    return {name: tensor.float().clone() for name, tensor in model.state_dict().items()}


@right("epochs_run")
def _(losses, patience):
    return replay(losses, patience, lambda loss, best: loss < best)


@right("epochs_run")
def _(losses, patience):
    return replay(losses, patience, lambda loss, best: not (math.isnan(loss) or loss >= best))


@wrong("epochs_run", "nan_counted_as_better")
def _(losses, patience):
    return replay(losses, patience, lambda loss, best: not (loss >= best or loss == math.nan))


@wrong("epochs_run", "tie_counted_as_better")
def _(losses, patience):
    return replay(losses, patience, lambda loss, best: loss <= best)


@wrong("epochs_run", "stopped_at_first_nan")
def _(losses, patience):
    ruined = [epoch for epoch, loss in enumerate(losses, 1) if math.isnan(loss)]
    return min([replay(losses, patience, lambda loss, best: loss < best), *ruined])


for other in ("with torch.enable_grad():", "if True:"):
    equivalent("mean_loss", f"with torch.no_grad(): -> {other}", "`item()` lets each graph go, so it only costs time")


@right("hide_patients")
def _(patients, count):
    chosen = random.sample(sorted(set(patients.tolist())), count)
    return torch.tensor([patient in chosen for patient in patients.tolist()])


@right("hide_patients")
def _(patients, count):
    everyone, position = patients.unique(return_inverse=True)
    return torch.randperm(len(everyone))[position] < count


@wrong("hide_patients", "patient_on_both_sides")
def _(patients, count):
    return torch.randperm(len(patients)) < count


@wrong("hide_patients", "wrong_count")
def _(patients, count):
    return torch.isin(patients, patients[torch.randperm(len(patients))[:count]])


@wrong("hide_patients", "wrong_count")
def _(patients, count):
    return torch.isin(patients, torch.randperm(len(patients.unique()))[:count])


@wrong("hide_patients", "not_random")
def _(patients, count):
    return torch.isin(patients, patients.unique()[:count])


@wrong("NextValue")
def _(series, size):
    return TensorDataset(series.unfold(0, size, 1)[:-2], series[size:-1])


@wrong("train_step", "ran_twice")
def _(model, x, y, loss_fn, optimizer):
    before = loss_fn(model(x), y).item()
    update(loss_fn(model(x), y), optimizer)
    return before


@wrong("mean_loss", "divided_by_batches")
def _(model, batches, loss_fn):
    return sum(loss * rows for loss, rows in batch_losses(model.eval(), batches, loss_fn)) / len(batches)


@wrong("mean_loss", "training_mode")
def _(model, batches, loss_fn):
    model.training = False
    losses, sizes = torch.tensor(batch_losses(model, batches, loss_fn)).T
    return (losses @ sizes / sizes.sum()).item()


@wrong("mean_loss")
def _(model, batches, loss_fn):
    losses, sizes = torch.tensor(batch_losses(model.eval().requires_grad_(False), batches, loss_fn)).T
    return (losses @ sizes / sizes.sum()).item()


@wrong("snapshot")
def _(model):
    return copy.deepcopy(model.eval().state_dict())


@wrong("epochs_run", "nan_counted_as_better")
def _(losses, patience):
    return replay(losses, patience, lambda loss, best: not (loss is math.nan or loss >= best))
