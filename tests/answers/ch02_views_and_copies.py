import numpy as np
import torch

from tests.answers import equivalent, right, wrong


@right("slot_of")
def _(x, index):
    return x.storage_offset() + sum(i * x.stride(dim) for dim, i in enumerate(index))


@right("slot_of")
def _(tensor, where):
    return tensor[where].storage_offset()


@wrong("slot_of", "offset_left_out")
def _(x, index):
    return sum(i * stride for i, stride in zip(index, x.stride()))


@wrong("slot_of", "strides_assumed")
def _(x, index):
    return x.storage_offset() + int(np.ravel_multi_index(index, x.shape))


@wrong("slot_of", "two_dimensions_only")
def _(x, index):
    i, j = index
    return x.storage_offset() + i * x.stride(0) + j * x.stride(1)


@wrong("slot_of")
def _(x, index):
    return x[index].item()


equivalent("slot_of", "slot = int(x.storage_offset()) -> slot = x.storage_offset()", "it is an int already")
equivalent(
    "slot_of",
    "for position, stride in zip(index, x.stride()): -> for position, stride in zip(x.stride(), index):",
    "the two are only multiplied",
)


@right("flat_copy")
def _(x):
    return x.reshape(-1).clone()


@right("flat_copy")
def _(x):
    return x.clone().flatten()


@wrong("flat_copy", "shares_memory")
def _(x):
    return x.contiguous().view(-1)


@wrong("flat_copy", "view_of_non_contiguous")
def _(x):
    return x.clone().view(-1)


@wrong("flat_copy", "storage_order")
def _(x):
    return x.as_strided((x.numel(),), (1,)).clone()


@wrong("flat_copy")
def _(x):
    return x.float().flatten().clone().to(x.dtype)


@right("erase_column")
def _(x, rows, column):
    for row in rows:
        x[row][column] = 0


@right("erase_column")
def _(x, rows, column):
    chosen = x[rows]
    chosen[:, column] = 0
    x[rows] = chosen
    return x


@wrong("erase_column", "wrote_to_a_copy")
def _(x, rows, column):
    x[rows][:, column] = 0


@wrong("erase_column", "whole_rows")
def _(x, rows, column):
    x[rows] = 0


@wrong("erase_column", "whole_column")
def _(x, rows, column):
    x[:, column] = 0


@wrong("erase_column")
def _(x, rows, column):
    x[min(rows) : max(rows) + 1, column] = 0


@right("update_average")
def _(average, new, rate):
    average[:] = (1 - rate) * average + rate * new


@right("update_average")
def _(average, new, rate):
    return average.lerp_(new, rate)


@wrong("update_average", "rebound")
def _(average, new, rate):
    average = (1 - rate) * average + rate * new
    return average


@wrong("update_average", "rebound")
def _(average, new, rate):
    average.data = (1 - rate) * average + rate * new


@wrong("update_average", "weights_swapped")
def _(average, new, rate):
    average.copy_(rate * average + (1 - rate) * new)


@wrong("update_average", "changed_new")
def _(average, new, rate):
    average.mul_(1 - rate).add_(new.mul_(rate))


@right("own_tensor")
def _(array):
    return torch.tensor(array.tolist(), dtype=torch.float32)


@right("own_tensor")
def _(array):
    return torch.as_tensor(np.array(array, dtype=np.float32))


@wrong("own_tensor", "dtype_kept")
def _(array):
    return torch.from_numpy(array.copy())


@wrong("own_tensor", "negative_strides")
def _(array):
    return torch.tensor(array, dtype=torch.float32)


@wrong("own_tensor", "shares_memory")
def _(array):
    return torch.from_numpy(np.ascontiguousarray(array)).float()


@right("sliding_windows")
def _(series, size):
    return series.unfold(0, size, 1)


@right("sliding_windows")
def _(series, size):
    return torch.as_strided(series, (len(series) - size + 1, size), series.stride() * 2)


@wrong("sliding_windows", "copied")
def _(series, size):
    return torch.stack([series[i : i + size] for i in range(len(series) - size + 1)])


@wrong("sliding_windows", "last_window_missing")
def _(series, size):
    return series.as_strided((len(series) - size, size), series.stride() * 2)


@wrong("sliding_windows", "offset_left_out")
def _(series, size):
    return series.as_strided((len(series) - size + 1, size), series.stride() * 2, 0)


@wrong("sliding_windows", "stride_assumed")
def _(series, size):
    return series.as_strided((len(series) - size + 1, size), (1, 1))


@wrong("flat_copy")
def _(x):
    return torch.tensor(x.flatten().tolist())
