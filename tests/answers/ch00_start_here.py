import torch

from tests.answers import right, wrong


@right("to_fahrenheit")
def _(celsius):
    return 32 + 1.8 * celsius


@right("to_fahrenheit")
def _(c):
    return (c + 40) * 1.8 - 40


@wrong("to_fahrenheit", "added_first")
def _(celsius):
    return (celsius + 32) * 1.8


@wrong("to_fahrenheit", "fraction_upside_down")
def _(celsius):
    return celsius * 5 / 9 + 32


@wrong("to_fahrenheit")
def _(celsius):
    return celsius * 9 // 5 + 32


@wrong("to_fahrenheit")
def _(celsius):
    celsius *= 1.8
    return celsius + 32


@right("average_miss")
def _(prediction, y):
    return float(abs(y - prediction).sum() / y.numel())


@right("average_miss")
def _(prediction, y):
    return torch.nn.functional.l1_loss(prediction, y).item()


@wrong("average_miss", "misses_cancel")
def _(prediction, y):
    return (prediction - y).mean().item()


@wrong("average_miss", "misses_cancel")
def _(prediction, y):
    return (prediction - y).mean().abs().item()


@wrong("average_miss", "summed")
def _(prediction, y):
    return (prediction - y).abs().sum().item()


@wrong("average_miss", "still_a_tensor")
def _(prediction, y):
    return (prediction - y).abs().mean()


@wrong("average_miss")
def _(prediction, y):
    return (prediction - y).abs().sum().item() / len(y)


@wrong("average_miss")
def _(prediction, y):
    return (prediction.abs() - y.abs()).abs().mean().item()


@right("random_rows")
def _(count, seed):
    rows = []
    torch.manual_seed(seed)
    for _ in range(count):
        rows.append(torch.rand(3))
    return rows


@right("random_rows")
def _(count, seed):
    generator = torch.Generator().manual_seed(seed)
    return list(torch.rand(count, 3, generator=generator))


@wrong("random_rows", "seeded_every_time")
def _(count, seed):
    torch.manual_seed(seed)
    return [torch.rand(3)] * count


@wrong("random_rows", "not_seeded")
def _(count, seed):
    return [torch.rand(3) for _ in range(count)]


@wrong("random_rows")
def _(count, seed):
    return [torch.rand(3, generator=torch.Generator().manual_seed(seed + i)) for i in range(count)]


@wrong("random_rows")
def _(count, seed):
    torch.manual_seed(7)
    return [torch.rand(3) for _ in range(count)]
