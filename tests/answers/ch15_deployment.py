import copy

import torch
from torch import nn
from torch.export import Dim, export

from tests.answers import right, wrong


class Front(nn.Module):
    def __init__(self, mean, std, steps, persistent=True):
        super().__init__()
        self.register_buffer("mean", mean, persistent)
        self.register_buffer("std", std, persistent)
        self.steps = steps

    def forward(self, photos):
        return self.steps(photos, self.mean, self.std)


def standardise(photos, mean, std):
    return ((photos.float() / 255 - mean) / std).movedim(3, 1)


def flip_where(scans, is_negative):
    return torch.where(is_negative, 255 - scans, scans)


def same_classes(expected, actual):
    return torch.equal(expected.argmax(1), actual.argmax(1))


def in_groups(weight, size, largest=lambda groups: groups.abs().amax(1), to_whole=torch.round, for_zero=1):
    groups = weight.reshape(-1, size)
    scales = largest(groups) / 7
    scales[scales == 0] = for_zero
    return to_whole(groups / scales[:, None]).char().view_as(weight), scales.view(len(weight), -1)


def in_pairs(codes, first=16, second=1, extra=8, dtype=torch.uint8):
    rows = [[code + 8 for code in row] + [extra] for row in codes.tolist()]
    return torch.tensor([[first * a + second * b for a, b in zip(row[::2], row[1::2])] for row in rows]).to(dtype)


@right("PhotoFront")
def _(mean, std):
    return Front(mean, std, standardise)


@right("PhotoFront")
def _(mean, std):
    return Front(mean.view(-1, 1, 1), std.view(-1, 1, 1), lambda x, m, s: (x.permute(0, 3, 1, 2) - 255 * m) / (255 * s))


@wrong("PhotoFront", "not_buffers")
def _(mean, std):
    return Front(mean, std, standardise, persistent=False)


@wrong("PhotoFront", "not_buffers")
def _(mean, std):
    return nn.ParameterDict({"mean": mean, "std": std})


@wrong("PhotoFront", "wrong_dimension")
def _(mean, std):
    return Front(mean, std, lambda x, m, s: (x.movedim(3, 1) / 255 - m) / s)


@wrong("PhotoFront", "not_divided")
def _(mean, std):
    return Front(mean, std, lambda x, m, s: ((x - m) / s).movedim(3, 1))


@wrong("PhotoFront", "reshaped")
def _(mean, std):
    return Front(mean, std, lambda x, m, s: ((x / 255 - m) / s).reshape(len(x), -1, *x.shape[1:3]))


@wrong("PhotoFront", "sides_swapped")
def _(mean, std):
    return Front(mean, std, lambda x, m, s: ((x / 255 - m) / s).transpose(1, 3))


@wrong("PhotoFront")
def _(mean, std):
    return Front(mean, std, lambda x, m, s: standardise(x, m, s).double())


@right("export_for_serving")
def _(model, example):
    return export(copy.deepcopy(model).eval(), (example[[0, 0]],), dynamic_shapes=[{0: Dim.DYNAMIC}])


@right("export_for_serving")
def _(model, example):
    return export(model.eval(), (example.new_zeros(4, *example.shape[1:]),), dynamic_shapes=({0: Dim("n", min=1)},))


@wrong("export_for_serving", "not_a_program")
def _(model, example):
    return export(model.eval(), (example,)).module()


@wrong("export_for_serving", "fixed_batch")
def _(model, example):
    return export(model.eval(), (example,))


@wrong("export_for_serving", "fixed_batch")
def _(model, example):
    return export(model.eval(), (example,), dynamic_shapes=({0: Dim.AUTO},))


@wrong("export_for_serving", "fixed_batch")
def _(model, example):
    return export(model.eval(), (example[[0, 0]],), dynamic_shapes=({0: Dim("n", max=64)},))


@wrong("export_for_serving", "training_mode")
def _(model, example):
    return export(model, (example[[0, 0]],), dynamic_shapes=({0: Dim("n")},))


@wrong("export_for_serving", "one_row_example")
def _(model, example):
    return export(model.eval(), (example,), dynamic_shapes=({0: Dim("n")},))


@wrong("export_for_serving", "one_row_example")
def _(model, example):
    return export(model.eval(), (example,), dynamic_shapes=({0: Dim.DYNAMIC},))


@right("undo_negatives")
def _(scans):
    return flip_where(scans, (scans.flatten(1).double().mean(1) > 128)[:, None, None])


@right("undo_negatives")
def _(scans):
    return scans ^ (255 * (scans.sum((1, 2), keepdim=True) > 128 * scans[0].numel())).byte()


@wrong("undo_negatives", "cannot_be_exported")
def _(scans):
    return torch.stack([~scan if scan.sum() > 128 * scan.numel() else scan for scan in scans])


@wrong("undo_negatives", "whole_batch")
def _(scans):
    return 255 - scans if scans.float().mean() > 128 else scans


@wrong("undo_negatives", "by_rows")
def _(scans):
    return flip_where(scans, scans.float().mean(2, keepdim=True) > 128)


@wrong("undo_negatives", "by_columns")
def _(scans):
    return flip_where(scans, scans.float().mean(1, keepdim=True) > 128)


@wrong("undo_negatives", "not_lined_up")
def _(scans):
    return flip_where(scans, scans.float().mean((1, 2)) > 128)


@wrong("undo_negatives")
def _(scans):
    scans[scans.float().mean((1, 2)) > 128] ^= 255
    return scans


@right("safe_to_ship")
def _(expected, actual, tolerance):
    return (
        expected.shape == actual.shape
        and torch.allclose(actual, expected, 0, tolerance)
        and same_classes(expected, actual)
    )


@right("safe_to_ship")
def _(expected, actual, tolerance):
    if expected.shape != actual.shape or actual.isnan().any():
        return False
    return same_classes(expected, actual) and (expected - actual).abs().max().item() <= tolerance


@wrong("safe_to_ship", "gap_missed")
def _(expected, actual, tolerance):
    return same_classes(expected, actual) and (actual - expected).max().item() <= tolerance


@wrong("safe_to_ship", "gap_missed")
def _(expected, actual, tolerance):
    return same_classes(expected, actual) and (actual - expected).abs().mean().item() <= tolerance


@wrong("safe_to_ship", "class_changed")
def _(expected, actual, tolerance):
    return torch.allclose(actual, expected, 0, tolerance)


@wrong("safe_to_ship", "nan_passed")
def _(expected, actual, tolerance):
    return same_classes(expected, actual) and not ((actual - expected).abs() > tolerance).any()


@wrong("safe_to_ship", "shapes_differ")
def _(expected, actual, tolerance):
    return torch.allclose(actual, expected, 0, tolerance) and bool((actual.argmax(1) == expected.argmax(1)).all())


@wrong("safe_to_ship", "shapes_differ")
def _(expected, actual, tolerance):
    return torch.allclose(actual, expected, 0, tolerance) and same_classes(expected, actual)


@wrong("safe_to_ship")
def _(expected, actual, tolerance):
    return ((actual - expected).abs() <= tolerance).all()


@right("quantize_groups")
def _(weight, size):
    return in_groups(weight, size)


@right("quantize_groups")
def _(weight, size):
    scales = torch.stack([part.abs().max(1).values / 7 for part in weight.split(size, dim=1)], dim=1)
    scales = scales.masked_fill(scales == 0, 1)
    return [torch.round(weight / scales.repeat_interleave(size, dim=1)).to(torch.int8), scales]


@wrong("quantize_groups", "truncated")
def _(weight, size):
    return in_groups(weight, size, to_whole=torch.trunc)


@wrong("quantize_groups", "sign_ignored")
def _(weight, size):
    return in_groups(weight, size, largest=lambda groups: groups.amax(1))


@wrong("quantize_groups", "zero_scale")
def _(weight, size):
    return in_groups(weight, size, for_zero=0)


@wrong("quantize_groups", "zero_scale")
def _(weight, size):
    return in_groups(weight, size, for_zero=1e-12)


@wrong("quantize_groups")
def _(weight, size):
    return in_groups(weight, weight.shape[1])


@right("pack_codes")
def _(codes):
    return in_pairs(codes)


@right("pack_codes")
def _(codes):
    if codes.shape[1] % 2:
        codes = torch.cat([codes, torch.zeros_like(codes[:, :1])], dim=1)
    first, second = (codes + 8).byte().view(len(codes), -1, 2).unbind(2)
    return first << 4 | second


@wrong("pack_codes", "signed_bytes")
def _(codes):
    return in_pairs(codes, dtype=torch.int8)


@wrong("pack_codes", "swapped")
def _(codes):
    return in_pairs(codes, first=1, second=16)


@wrong("pack_codes", "padded_late")
def _(codes):
    return in_pairs(codes, extra=0)


@wrong("pack_codes")
def _(codes):
    return in_pairs(codes, dtype=torch.int64)


@wrong("safe_to_ship", "relative_tolerance")
def _(old, new, tolerance):
    return old.shape == new.shape and old.allclose(new, atol=tolerance) and old.argmax(1).equal(new.argmax(1))
