import statistics

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from tests.answers import right, wrong


def durations(work, count, clock):
    readings = [clock()]
    for _ in range(count):
        work()
        readings.append(clock())
    return [end - start for start, end in zip(readings, readings[1:])]


def backward(loss, optimizer, scaler):
    optimizer.zero_grad()
    scaler.scale(loss).backward()


def finish(optimizer, scaler):
    scaler.step(optimizer)
    scaler.update()


@right("median_seconds")
def _(work, repeats, clock):
    return sorted(durations(work, repeats + 1, clock)[1:])[repeats // 2]


@right("median_seconds")
def _(work, repeats, clock):
    work()
    return torch.tensor(durations(work, repeats, clock)).median().item()


@wrong("median_seconds", "no_warm_up")
def _(work, repeats, clock):
    return statistics.median(durations(work, repeats, clock))


@wrong("median_seconds", "mean")
def _(work, repeats, clock):
    return statistics.mean(durations(work, repeats + 1, clock)[1:])


@wrong("median_seconds", "warm_up_counted")
def _(work, repeats, clock):
    return statistics.median(durations(work, repeats + 1, clock))


@wrong("median_seconds")
def _(work, repeats, clock):
    return min(durations(work, repeats + 1, clock))


@wrong("median_seconds")
def _(work, repeats, clock):
    return durations(work, repeats + 1, clock)[1:][repeats // 2]


@right("overall_speedup")
def _(share, factor):
    return factor / (factor * (1 - share) + share)


@right("overall_speedup")
def _(share, factor):
    return (1 - share * (1 - 1 / factor)) ** -1


@wrong("overall_speedup", "new_time")
def _(share, factor):
    return 1 - share + share / factor


@wrong("overall_speedup", "averaged_speeds")
def _(share, factor):
    return 1 + share * (factor - 1)


@wrong("overall_speedup")
def _(share, factor):
    return share * factor


@right("training_bytes")
def _(model):
    return sum(p.numel() * p.element_size() * (1 + 3 * p.requires_grad) for p in model.parameters())


@right("training_bytes")
def _(model):
    return sum(p.nbytes for p in model.parameters()) + 3 * sum(p.nbytes for p in model.parameters() if p.requires_grad)


@wrong("training_bytes", "frozen_counted")
def _(model):
    return 4 * sum(p.nbytes for p in model.parameters())


@wrong("training_bytes", "four_bytes_each")
def _(model):
    return sum(p.numel() * (16 if p.requires_grad else 4) for p in model.parameters())


@wrong("training_bytes", "parameters_only")
def _(model):
    return sum(p.nbytes for p in model.parameters())


@right("run_in_stretches")
def _(blocks, x, length):
    while len(blocks):
        x, blocks = checkpoint(blocks[:length], x, use_reentrant=False), blocks[length:]
    return x


@right("run_in_stretches")
def _(blocks, x, length):
    for indexes in torch.arange(len(blocks)).split(length):
        x = checkpoint(nn.Sequential(*[blocks[i] for i in indexes.tolist()]), x, use_reentrant=False)
    return x


@wrong("run_in_stretches", "nothing_redone")
def _(blocks, x, length):
    return blocks(x)


@wrong("run_in_stretches", "wrong_stretches")
def _(blocks, x, length):
    return checkpoint(blocks, x, use_reentrant=False)


@wrong("run_in_stretches", "no_gradient")
def _(blocks, x, length):
    return checkpoint(blocks, x, use_reentrant=True)


@wrong("run_in_stretches", "last_stretch_lost")
def _(blocks, x, length):
    for i in range(len(blocks) // length):
        x = checkpoint(blocks[i * length : (i + 1) * length], x, use_reentrant=False)
    return x


@wrong("run_in_stretches")
def _(blocks, x, length):
    for start in range(0, len(blocks), length):
        x = checkpoint(lambda x: blocks[start : start + length](x), x, use_reentrant=False)  # noqa: B023
    return x


@right("clipped_update")
def _(model, loss, optimizer, scaler, max_norm):
    backward(loss, optimizer, scaler)
    nn.utils.clip_grad_norm_(model.parameters(), max_norm * scaler.get_scale())
    finish(optimizer, scaler)


@right("clipped_update")
def _(model, loss, optimizer, scaler, max_norm):
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), max_norm=max_norm)
    finish(optimizer, scaler)
    model.zero_grad()


@wrong("clipped_update", "clipped_while_scaled")
def _(model, loss, optimizer, scaler, max_norm):
    backward(loss, optimizer, scaler)
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    scaler.unscale_(optimizer)
    finish(optimizer, scaler)


@wrong("clipped_update", "not_clipped")
def _(model, loss, optimizer, scaler, max_norm):
    backward(loss, optimizer, scaler)
    finish(optimizer, scaler)


@wrong("clipped_update", "not_updated")
def _(model, loss, optimizer, scaler, max_norm):
    backward(loss, optimizer, scaler)
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)


@wrong("clipped_update")
def _(model, loss, optimizer, scaler, max_norm):
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    optimizer.step()


@wrong("training_bytes", "three_copies")
def _(model):
    return sum(3 * p.nbytes for p in model.parameters())


@wrong("training_bytes", "frozen_left_out")
def _(model):
    return sum(4 * p.nbytes for p in model.parameters() if p.requires_grad)
