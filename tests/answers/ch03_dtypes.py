import math

import numpy as np
import torch

from tests.answers import right, wrong

INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


@right("smallest_int_dtype")
def _(low, high):
    return next(each for each in INTEGERS if torch.iinfo(each).min <= low <= high <= torch.iinfo(each).max)


@right("smallest_int_dtype")
def _(a, b):
    if a >= 0 and b < 256:
        return torch.uint8
    bits = next(bits for bits in (8, 16, 32, 64) if -(2 ** (bits - 1)) <= a and b < 2 ** (bits - 1))
    return getattr(torch, f"int{bits}")


@wrong("smallest_int_dtype", "does_not_fit")
def _(low, high):
    return next(each for each in INTEGERS if high <= torch.iinfo(each).max)


@wrong("smallest_int_dtype", "does_not_fit")
def _(low, high):
    return next(each for each in INTEGERS if high - low < 2 ** torch.iinfo(each).bits)


@wrong("smallest_int_dtype", "signed_first")
def _(low, high):
    order = (torch.int8, *INTEGERS)
    return next(each for each in order if torch.iinfo(each).min <= low and high <= torch.iinfo(each).max)


@wrong("smallest_int_dtype", "limit_left_out")
def _(low, high):
    return next(each for each in INTEGERS if torch.iinfo(each).min <= low and high < torch.iinfo(each).max)


@wrong("smallest_int_dtype")
def _(low, high):
    return torch.int64


@right("gap_above")
def _(value, dtype):
    x = torch.tensor(value, dtype=dtype)
    return torch.nextafter(x, torch.tensor(math.inf, dtype=dtype)).item() - value


@right("gap_above")
def _(value, dtype):
    return math.ldexp(torch.finfo(dtype).eps, math.frexp(value)[1] - 1)


@right("gap_above")
def _(value, dtype):
    power = 1
    while power > value:
        power /= 2
    while power * 2 <= value:
        power *= 2
    return power / 2 ** {torch.float32: 23, torch.float16: 10, torch.bfloat16: 7}[dtype]


@wrong("gap_above", "always_eps")
def _(value, dtype):
    return torch.finfo(dtype).eps


@wrong("gap_above", "grows_smoothly")
def _(value, dtype):
    return torch.finfo(dtype).eps * value


@wrong("gap_above", "gap_below")
def _(value, dtype):
    x = torch.tensor(value, dtype=dtype)
    return value - torch.nextafter(x, torch.zeros_like(x)).item()


@wrong("gap_above", "power_above")
def _(value, dtype):
    return torch.finfo(dtype).eps * 2 ** round(math.log2(value))


@wrong("gap_above", "power_above")
def _(value, dtype):
    return torch.finfo(dtype).eps * 2 ** int(math.log2(value))  # right from 1 upwards


@right("scale_brightness")
def _(photo, factor):
    return torch.clip(torch.round(photo * float(factor)), 0, 255).byte()


@right("scale_brightness")
def _(image, k):
    pixels = [min(255, round(pixel * k)) for pixel in image.flatten().tolist()]
    return torch.tensor(pixels, dtype=torch.uint8).reshape(image.shape)


@wrong("scale_brightness", "wrapped")
def _(photo, factor):
    return (photo * factor).round().clamp(0, 255).to(torch.uint8)


@wrong("scale_brightness", "wrapped")
def _(photo, factor):
    return (photo.float() * factor).round().long().byte().clamp(0, 255)


@wrong("scale_brightness", "truncated")
def _(photo, factor):
    return (photo.float() * factor).clamp(0, 255).byte()


@wrong("scale_brightness", "ties_up")
def _(photo, factor):
    return (photo.float() * factor + 0.5).clamp(0, 255).byte()


@wrong("scale_brightness", "float_in_place")
def _(photo, factor):
    photo *= float(factor)
    return photo


@wrong("scale_brightness")
def _(photo, factor):
    return (photo.half() * factor).round().clamp(0, 255).byte()


@wrong("scale_brightness")
def _(photo, factor):
    return (photo.short() * factor).round().clamp(0, 255).byte()


@wrong("scale_brightness")
def _(photo, factor):
    return photo.copy_((photo.float() * factor).round().clamp(0, 255))


@right("minutes_since_start")
def _(times):
    minutes = times.double() / 60
    return (minutes - minutes[0]).float()


@right("minutes_since_start")
def _(times):
    return torch.tensor([(time - times[0].item()) / 60 for time in times.tolist()])


@wrong("minutes_since_start", "rounded_first")
def _(times):
    return (times.float() - times[0].float()) / 60


@wrong("minutes_since_start", "rounded_first")
def _(times):
    minutes = (times / 60).double()
    return (minutes - minutes[0]).float()


@wrong("minutes_since_start", "whole_minutes")
def _(times):
    return ((times - times[0]) // 60).float()


@wrong("minutes_since_start", "left_wide")
def _(times):
    minutes = times.double() / 60
    return minutes - minutes[0]


@wrong("minutes_since_start")
def _(times):
    return (times - times.min()) / 60


@wrong("minutes_since_start")
def _(times):
    times -= times[0].item()
    return times / 60


@right("remove_drift")
def _(readings, drift):
    return readings - torch.arange(readings.numel()).to(readings) * drift


@right("remove_drift")
def _(readings, drift):
    return readings - (torch.ones_like(readings).cumsum(0) - 1) * drift


@right("remove_drift")
def _(x, slope):
    return torch.stack([x[i] - i * slope for i in range(len(x))])


@right("remove_drift")
def _(readings, drift):
    steps = torch.arange(len(readings), device=readings.device).double()
    return (readings - drift * steps).type_as(readings)


@wrong("remove_drift", "promoted")
def _(readings, drift):
    return readings - torch.arange(len(readings), device=readings.device) * drift


@wrong("remove_drift", "counts_from_one")
def _(readings, drift):
    return readings - torch.ones_like(readings).cumsum(0) * drift


@wrong("remove_drift", "digits_lost")
def _(readings, drift):
    return readings - (torch.arange(len(readings)) * drift).to(readings)


@wrong("remove_drift", "helper_on_cpu")
def _(readings, drift):
    return readings - torch.arange(len(readings), dtype=readings.dtype) * drift


@wrong("remove_drift", "left_the_device")
def _(readings, drift):
    return (readings.cpu() - torch.arange(len(readings), dtype=readings.dtype) * drift).to(readings)


@wrong("remove_drift", "left_the_device")
def _(readings, drift):
    return readings.new_tensor([reading.item() - i * drift for i, reading in enumerate(readings)])


@wrong("remove_drift")
def _(readings, drift):
    readings -= torch.arange(len(readings)).to(readings) * drift
    return readings


def require(condition, error=ValueError):
    if not condition:
        raise error("cannot be cast")


def whole(x):
    return not x.is_floating_point() or bool((x.isfinite() & (x == x.trunc())).all())


def in_range(x, dtype):
    limits = torch.iinfo(dtype)
    return x.numel() == 0 or (limits.min <= x.min().item() and x.max().item() <= limits.max)


@right("safe_cast")
def _(x, dtype):
    require(whole(x) and in_range(x, dtype))
    return x.to(dtype)


@right("safe_cast")
def _(tensor, target):
    limits, values = torch.iinfo(target), tensor.reshape(-1).tolist()
    require(all(math.isfinite(value) and value % 1 == 0 and limits.min <= value <= limits.max for value in values))
    return torch.tensor([int(value) for value in values], dtype=target).reshape(tensor.shape)


@right("safe_cast")
def _(x, dtype):
    limits = torch.iinfo(dtype)
    if x.is_floating_point():
        wide = x.double()  # one past the limit is a power of two, which is exact
        require(((wide.frac() == 0) & (wide >= float(limits.min)) & (wide < float(limits.max + 1))).all())
    else:
        wide = x.long()
        require(((wide >= limits.min) & (wide <= limits.max)).all())
    return wide.type(dtype)


@right("safe_cast")
def _(x, dtype):
    cast = x.to(dtype)  # whatever an undefined cast gives, it is an integer in range, and so differs from the value
    require(cast.flatten().tolist() == x.flatten().tolist())
    return cast


@right("safe_cast")
def _(x, dtype):
    array = (x.double() if x.is_floating_point() else x.long()).numpy()
    require(np.isfinite(array).all() and (array == np.floor(array)).all(), np.exceptions.AxisError)  # a ValueError
    require(all(int(value) in range(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1) for value in array.flat))
    return torch.tensor(array).to(dtype)


@wrong("safe_cast", "fraction_accepted")
def _(x, dtype):
    return x.to(dtype)


@wrong("safe_cast", "fraction_accepted")
def _(x, dtype):
    require(in_range(x, dtype) and torch.allclose(x.double(), x.double().round(), rtol=0, atol=1e-12))
    return x.to(dtype)


@wrong("safe_cast", "fraction_accepted")
def _(x, dtype):
    require(whole(x.float()) and in_range(x, dtype))
    return x.to(dtype)


@wrong("safe_cast", "fraction_accepted")
def _(x, dtype):
    require(in_range(x, dtype) and not (x.double().frac() > 0).any())
    return x.to(dtype)


@wrong("safe_cast", "fraction_accepted")
def _(x, dtype):
    require(in_range(x, dtype) and whole(x.flatten()[:1000]))
    return x.to(dtype)


@wrong("safe_cast", "fraction_accepted")
def _(x, dtype):
    require(in_range(x, dtype) and (x.dtype == torch.bfloat16 or whole(x)))
    return x.to(dtype)


@wrong("safe_cast", "not_finite_accepted")
def _(x, dtype):
    limits = torch.iinfo(dtype)
    require(not any(value < limits.min or value > limits.max or value % 1 > 0 for value in x.flatten().tolist()))
    return x.to(dtype)


@wrong("safe_cast", "out_of_range_accepted")
def _(x, dtype):
    require(whole(x) and (x.numel() == 0 or x.max().item() <= torch.iinfo(dtype).max))
    return x.to(dtype)


@wrong("safe_cast", "out_of_range_accepted")
def _(x, dtype):
    require(whole(x) and (not x.is_floating_point() or in_range(x, dtype)))
    return x.to(dtype)


@wrong("safe_cast", "out_of_range_accepted")
def _(x, dtype):
    if x.is_floating_point():
        require(whole(x) and in_range(x, dtype))
    else:
        require(torch.equal(x.to(dtype).to(x.dtype), x))  # int8 and uint8 wrap there and back
    return x.to(dtype)


@wrong("safe_cast", "limit_rounded")
def _(x, dtype):
    limits = torch.iinfo(dtype)
    require(whole(x) and not ((x < limits.min) | (x > limits.max)).any())
    return x.to(dtype)


@wrong("safe_cast", "limit_rounded")
def _(x, dtype):
    limits = torch.iinfo(dtype)
    require(whole(x) and not ((x.double() < limits.min) | (x.double() > limits.max)).any())
    return x.to(dtype)


@wrong("safe_cast", "undefined_cast")
def _(x, dtype):
    require(whole(x) and (dtype == torch.int64 or in_range(x, dtype)))
    cast = x.to(dtype)
    require((cast == x).all())
    return cast


@wrong("safe_cast", "limit_refused")
def _(x, dtype):
    limits = torch.iinfo(dtype)
    require(whole(x) and all(int(value) in range(limits.min, limits.max) for value in x.flatten().tolist()))
    return x.to(dtype)


@wrong("safe_cast", "limit_wrapped")
def _(x, dtype):
    if x.is_floating_point():
        require(whole(x) and in_range(x, dtype))
    else:
        low, high = torch.tensor([torch.iinfo(dtype).min, torch.iinfo(dtype).max]).to(x.dtype)
        require(((x >= low) & (x <= high)).all())
    return x.to(dtype)


@wrong("safe_cast", "detour")
def _(x, dtype):
    require(whole(x) and in_range(x, dtype))
    return x.float().to(dtype)


@wrong("safe_cast", "detour")
def _(x, dtype):
    x = x.double()
    require(whole(x) and in_range(x, dtype))
    return x.to(dtype)


@wrong("safe_cast", "other_exception")
def _(x, dtype):
    assert whole(x) and in_range(x, dtype)
    return x.to(dtype)


@wrong("safe_cast", "other_exception")
def _(x, dtype):
    require(all(value == int(value) for value in x.flatten().tolist()))  # int(inf) is an OverflowError
    require(in_range(x, dtype))
    return x.to(dtype)


@wrong("safe_cast", "empty")
def _(x, dtype):
    limits = torch.iinfo(dtype)
    require(whole(x) and limits.min <= x.min().item() and x.max().item() <= limits.max)
    return x.to(dtype)


@wrong("safe_cast", "bool_input")
def _(x, dtype):
    require((x - x.floor_divide(1) == 0).all() and in_range(x, dtype))
    return x.to(dtype)


@wrong("safe_cast")
def _(x, dtype):
    require(whole(x) and in_range(x.double(), dtype))  # refuses the largest int64
    return x.to(dtype)


@wrong("safe_cast")
def _(x, dtype):
    require(whole(x) and in_range(x, dtype))
    return torch.atleast_1d(x).to(dtype)


@wrong("safe_cast")
def _(x, dtype):
    require(whole(x) and in_range(x, dtype))
    return x.long()


@wrong("safe_cast")
def _(x, dtype):
    return x.to(dtype) if whole(x) and in_range(x, dtype) else ValueError("cannot be cast")


@wrong("safe_cast")
def _(x, dtype):
    require(in_range(x, dtype))
    cast = x.to(dtype, copy=True)
    require(not x.is_floating_point() or not x.frac_().any())
    return cast
