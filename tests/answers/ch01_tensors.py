import random

import torch

from tests.answers import right, wrong


@right("fence_posts")
def _(start, end, gaps):
    return start + torch.arange(gaps + 1) * (end - start) / gaps


@right("fence_posts")
def _(start, end, gaps):
    return torch.tensor([start + (end - start) * i / gaps for i in range(gaps + 1)])


@wrong("fence_posts", "posts_for_gaps")
def _(start, end, gaps):
    return torch.linspace(start, end, gaps)


@wrong("fence_posts", "last_post_missing")
def _(start, end, gaps):
    return torch.arange(start, end, (end - start) / gaps)


@wrong("fence_posts", "one_post_too_many")
def _(start, end, gaps):
    step = (end - start) / gaps
    return torch.arange(start, end + step, step)


@wrong("fence_posts")
def _(start, end, gaps):
    return torch.linspace(0, end, gaps + 1)


@right("shuffle_together")
def _(x, y):
    order = random.sample(range(len(y)), len(y))
    return [x[order], y[order]]


@right("shuffle_together")
def _(x, y):
    order = torch.rand(x.shape[0]).argsort()
    return x.index_select(0, order), y.index_select(0, order)


@wrong("shuffle_together", "pairs_broken")
def _(x, y):
    return x[torch.randperm(len(x))], y[torch.randperm(len(y))]


@wrong("shuffle_together", "pairs_broken")
def _(x, y):
    return x[torch.randperm(len(x))], y


@wrong("shuffle_together", "rows_repeated")
def _(x, y):
    order = torch.randint(0, len(x), (len(x),))
    return x[order], y[order]


@wrong("shuffle_together", "same_order_every_time")
def _(x, y):
    torch.manual_seed(1)
    order = torch.randperm(len(x))
    return x[order], y[order]


@wrong("shuffle_together", "same_order_every_time")
def _(x, y):
    return x.flip(0), y.flip(0)


@wrong("shuffle_together")
def _(x, y):
    return x, y


@wrong("shuffle_together")
def _(x, y):
    shift = random.randrange(len(x))
    return x.roll(shift, 0), y.roll(shift, 0)


@wrong("shuffle_together")
def _(x, y):
    order = torch.randperm(len(x))
    x[:], y[:] = x[order], y[order]
    return x, y


@right("channels_first")
def _(images):
    return images.movedim(3, 1).contiguous()


@right("channels_first")
def _(images):
    return images.transpose(2, 3).transpose(1, 2)


@wrong("channels_first", "reshaped")
def _(images):
    return images.view(len(images), images.shape[3], images.shape[1], images.shape[2])


@wrong("channels_first", "height_and_width_swapped")
def _(images):
    return images.transpose(1, 3)


@wrong("channels_first", "order_inverted")
def _(images):
    return images.permute(0, 2, 3, 1)


@wrong("channels_first")
def _(images):
    return images.transpose(1, 3).reshape(len(images), -1, *images.shape[1:3])


@right("row_shares")
def _(table):
    return (table.T / table.sum(dim=1)).T


@right("row_shares")
def _(table):
    return torch.stack([row / row.sum() for row in table])


@wrong("row_shares", "totals_as_a_row")
def _(table):
    return table / table.sum(dim=1)


@wrong("row_shares", "column_totals")
def _(table):
    return table / table.sum(dim=0, keepdim=True)


@wrong("row_shares", "grand_total")
def _(table):
    return table / table.sum()


@wrong("row_shares")
def _(table):
    return table.div_(table.sum(dim=1, keepdim=True))


@right("standardize")
def _(train, test):
    std, mean = torch.std_mean(train, dim=0, unbiased=False, keepdim=True)
    return [(x - mean) / std for x in (train, test)]


@right("standardize")
def _(train, test):
    mean = train.sum(0) / len(train)
    std = ((train - mean) ** 2).mean(0).sqrt() + 1e-8
    return (train - mean) / std, (test - mean) / std


@wrong("standardize", "test_has_its_own_ruler")
def _(train, test):
    return [(x - x.mean(0)) / x.std(0, correction=0) for x in (train, test)]


@wrong("standardize", "test_rows_in_the_ruler")
def _(train, test):
    both = torch.cat([train, test])
    return [(x - both.mean(0)) / both.std(0, correction=0) for x in (train, test)]


@wrong("standardize", "sample_std")
def _(train, test):
    return [(x - train.mean(0)) / train.std(0) for x in (train, test)]


@wrong("standardize", "one_ruler_for_all_columns")
def _(train, test):
    return [(x - train.mean()) / train.std(correction=0) for x in (train, test)]


@wrong("standardize", "train_scaled_first")
def _(train, test):
    train = (train - train.mean(0)) / train.std(0, correction=0)
    return train, (test - train.mean(0)) / train.std(0, correction=0)


@wrong("standardize")
def _(train, test):
    mean, std = train.mean(0), train.std(0, correction=0)
    return train.sub_(mean).div_(std), test.sub_(mean).div_(std)


@right("pairwise_distances")
def _(a, b):
    return torch.cdist(a, b)


@right("pairwise_distances")
def _(a, b):
    return torch.stack([(b - row).norm(dim=1) for row in a])


@right("pairwise_distances")
def _(a, b):
    return ((a**2).sum(1, keepdim=True) + (b**2).sum(1) - 2 * a @ b.T).clamp(min=0).sqrt()


@wrong("pairwise_distances", "rows_not_paired")
def _(a, b):
    return ((a - b) ** 2).sum(dim=1).sqrt()


@wrong("pairwise_distances", "no_root")
def _(a, b):
    return ((a[:, None] - b) ** 2).sum(dim=2)


@wrong("pairwise_distances", "transposed")
def _(a, b):
    return (a - b[:, None]).norm(dim=2)


@wrong("pairwise_distances", "absolute_differences")
def _(a, b):
    return ((a[:, None] - b) ** 2).sqrt().sum(dim=2)


@wrong("pairwise_distances", "root_of_a_negative")
def _(a, b):
    return ((a**2).sum(1, keepdim=True) + (b**2).sum(1) - 2 * a @ b.T).sqrt()


@wrong("pairwise_distances")
def _(a, b):
    return (a[:, None] - b).norm(dim=2).squeeze()


@right("row_dots")
def _(a, b):
    return torch.einsum("nd,nd->n", a, b)


@right("row_dots")
def _(a, b):
    return (a @ b.T).diag()


@wrong("row_dots", "inner_sizes")
def _(a, b):
    return a @ b


@wrong("row_dots", "every_pair")
def _(a, b):
    return a @ b.T


@wrong("row_dots", "not_summed")
def _(a, b):
    return a * b


@wrong("row_dots", "summed_down")
def _(a, b):
    return (a * b).sum(dim=0)


@wrong("row_dots")
def _(a, b):
    return (a[:, None] @ b[:, :, None]).squeeze()


@right("row_shares")
def _(table):
    shares = torch.zeros(table.shape)
    for i, row in enumerate(table):
        shares[i] = row / row.sum()
    return shares


@wrong("shuffle_together")
def _(x, y):
    both = torch.cat([x, y[:, None]], dim=1)[torch.randperm(len(x))]
    return both[:, :-1], both[:, -1]
