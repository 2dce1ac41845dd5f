import copy

import torch
from torch import nn

from tests.answers import right, wrong


def _empty_layer(weight):
    return nn.Linear(weight.shape[1], weight.shape[0])


@right("linear_from")
def _(w, b):
    layer = _empty_layer(w)
    layer.weight, layer.bias = nn.Parameter(w.clone()), nn.Parameter(b.clone())
    return layer


@right("linear_from")
def _(weight, bias):
    layer = _empty_layer(weight)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


@wrong("linear_from", "sizes_swapped")
def _(weight, bias):
    layer = nn.Linear(*weight.shape)
    with torch.no_grad():
        layer.weight.copy_(weight)
    return layer


@wrong("linear_from", "sizes_swapped")
def _(weight, bias):
    layer = nn.Linear(*weight.shape)
    with torch.no_grad():
        layer.weight[:] = weight
    return layer


@wrong("linear_from", "sizes_swapped")
def _(weight, bias):
    layer = nn.Linear(*weight.shape)
    layer.weight, layer.bias = nn.Parameter(weight.clone()), nn.Parameter(bias.clone())
    return layer


@wrong("linear_from", "not_a_parameter")
def _(weight, bias):
    layer = _empty_layer(weight)
    layer.weight, layer.bias = weight.clone(), bias.clone()
    return layer


@wrong("linear_from", "recorded_write")
def _(weight, bias):
    layer = _empty_layer(weight)
    layer.weight[:], layer.bias[:] = weight, bias
    return layer


@wrong("linear_from", "other_numbers")
def _(weight, bias):
    layer = _empty_layer(weight)
    layer.weight = nn.Parameter(weight.clone())
    return layer


@wrong("linear_from", "not_trainable")
def _(weight, bias):
    layer = _empty_layer(weight).requires_grad_(False)
    layer.weight[:], layer.bias[:] = weight, bias
    return layer


@wrong("linear_from", "shares_memory")
def _(weight, bias):
    layer = _empty_layer(weight)
    layer.weight, layer.bias = nn.Parameter(weight.clone()), nn.Parameter(bias)
    return layer


@right("merge_layers")
def _(a, b):
    with torch.no_grad():
        return [(a.weight.T @ b.weight.T).T, b(a.bias)]


@right("merge_layers")
def _(first, second):
    bias = second(first(torch.zeros(first.in_features)))
    return (second(first(torch.eye(first.in_features))) - bias).T, bias


@wrong("merge_layers", "transposed")
def _(first, second):
    return first.weight.T @ second.weight.T, second(first.bias)


@wrong("merge_layers", "wrong_order")
def _(first, second):
    return first.weight @ second.weight, second(first.bias)


@wrong("merge_layers", "biases_added")
def _(first, second):
    return second.weight @ first.weight, first.bias + second.bias


@wrong("merge_layers", "first_bias_lost")
def _(first, second):
    return second.weight @ first.weight, second.bias


@wrong("merge_layers", "second_bias_lost")
def _(first, second):
    return second.weight @ first.weight, second.weight @ first.bias


@wrong("merge_layers")
def _(first, second):
    with torch.no_grad():
        return second.weight @ first.weight, second.bias.add_(second.weight @ first.bias)


@wrong("merge_layers")
def _(first, second):
    return second.weight * first.weight, second(first.bias)


@right("hidden_stack")
def _(width, depth):
    return nn.Sequential(*[nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True)) for _ in range(depth)])


@right("hidden_stack")
def _(n, count):
    model, relu = nn.Sequential(), nn.ReLU()
    for _ in range(count):
        model.append(nn.Linear(n, n)).append(relu)
    return model


@wrong("hidden_stack", "shared_parameters")
def _(width, depth):
    block = [nn.Linear(width, width), nn.ReLU()]
    return nn.Sequential(*[layer for _ in range(depth) for layer in block])


@wrong("hidden_stack", "shared_parameters")
def _(width, depth):
    block = [nn.Linear(width, width), nn.ReLU()]
    return nn.Sequential(*[copy.copy(layer) for layer in block * depth])


@wrong("hidden_stack", "wrong_depth")
def _(width, depth):
    return nn.Sequential(nn.Linear(width, width), nn.ReLU())


@wrong("hidden_stack", "no_activation")
def _(width, depth):
    return nn.Sequential(*[nn.Linear(width, width) for _ in range(depth)])


@wrong("hidden_stack")
def _(width, depth):
    return nn.Sequential(*[nn.Linear(width, width) for _ in range(depth)], nn.ReLU())


@wrong("hidden_stack")
def _(width, depth):
    return nn.Sequential(*[layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.ReLU())][:-1])


def _shortcut(formula=lambda x, gate, out: x + gate * out.relu(), gate=lambda: nn.Parameter(torch.zeros(1))):
    class Shortcut(nn.Module):
        def __init__(self, n):
            super().__init__()
            self.alpha, self.linear = gate(), nn.Linear(n, n)

        def forward(self, x):
            return formula(x, self.alpha, self.linear(x))

    return Shortcut


right("GatedShortcut")(_shortcut())
right("GatedShortcut")(_shortcut(lambda x, gate, out: out.clamp(min=0) * gate + x))
wrong("GatedShortcut", "gate_not_registered")(_shortcut(gate=lambda: torch.zeros(1, requires_grad=True)))
wrong("GatedShortcut", "gate_not_registered")(_shortcut(gate=lambda: 0))
wrong("GatedShortcut", "gate_not_zero")(_shortcut(gate=lambda: nn.Parameter(torch.ones(1))))
wrong("GatedShortcut")(_shortcut(gate=lambda: nn.Parameter(torch.zeros(3))))
wrong("GatedShortcut")(_shortcut(gate=lambda: nn.Parameter(torch.tensor(0))))
wrong("GatedShortcut")(_shortcut(gate=lambda: nn.Parameter(torch.zeros(1), requires_grad=False)))
wrong("GatedShortcut", "no_shortcut")(_shortcut(lambda x, gate, out: gate * out.relu()))
wrong("GatedShortcut", "no_activation")(_shortcut(lambda x, gate, out: x + gate * out))
wrong("GatedShortcut", "relu_misplaced")(_shortcut(lambda x, gate, out: (x + gate * out).relu()))
wrong("GatedShortcut", "relu_misplaced")(_shortcut(lambda x, gate, out: x + (gate * out).relu()))
wrong("GatedShortcut", "gradient_cut")(_shortcut(lambda x, gate, out: x + gate.item() * out.relu()))
wrong("GatedShortcut", "gradient_cut")(_shortcut(lambda x, gate, out: x + gate * out.relu() if gate else x))
wrong("GatedShortcut")(_shortcut(lambda x, gate, out: x.add_(gate * out.relu())))


@right("GatedShortcut")
class _(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.branch = nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True))
        self.gate = nn.Parameter(torch.zeros(1, 1))

    def forward(self, inputs):
        return inputs + self.branch(inputs) * self.gate


@wrong("GatedShortcut", "super_init_missing")
class _(nn.Module):
    def __init__(self, width):
        self.layer = nn.Linear(width, width)


@wrong("GatedShortcut", "layer_not_registered")
class _(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.width, self.gate = width, nn.Parameter(torch.zeros(1))

    def forward(self, x):
        return x + self.gate * nn.Linear(self.width, self.width)(x).relu()


def _hooked(count=lambda out: (out.amax(dim=0) == 0).sum().item(), parts=nn.Module.modules, remove=True):
    def answer(model, x):
        outputs = []
        relus = [part for part in parts(model) if type(part) is nn.ReLU]
        handles = [relu.register_forward_hook(lambda _, __, out: outputs.append(out)) for relu in relus]
        with torch.no_grad():
            model(x)
        for handle in handles if remove else handles[-1:]:
            handle.remove()
        return [count(out) for out in outputs]

    return answer


right("dead_units")(_hooked())
right("dead_units")(_hooked(lambda out: sum(not column.any() for column in out.T)))
right("dead_units")(lambda model, x: _hooked(remove=False)(copy.deepcopy(model), x))
wrong("dead_units", "zero_in_any_row")(_hooked(lambda out: int((out == 0).any(dim=0).sum())))
wrong("dead_units", "zeros_counted")(_hooked(lambda out: int((out == 0).sum())))
wrong("dead_units", "rows_counted")(_hooked(lambda out: int((out == 0).all(dim=1).sum())))
wrong("dead_units", "nested_missed")(_hooked(parts=nn.Module.children))
wrong("dead_units", "hooks_left")(_hooked(remove=False))
wrong("dead_units")(_hooked(lambda out: (out == 0).all(dim=0).sum()))
wrong("dead_units")(_hooked(lambda out: int((out.std(dim=0) == 0).sum())))


@wrong("dead_units", "chain_assumed")
def _(model, x):
    counts = []

    def walk(chain, x):
        for layer in chain:
            x = walk(layer, x) if isinstance(layer, nn.Sequential) else layer(x)
            if isinstance(layer, nn.ReLU):
                counts.append(int((x == 0).all(dim=0).sum()))
        return x

    walk(model, x)
    return counts


def _head(model):
    return next(layer for layer in reversed(model) if isinstance(layer, nn.Linear))


@right("head_only_copy")
def _(original):
    model = copy.deepcopy(original)
    for layer in model:
        for parameter in layer.parameters():
            parameter.requires_grad = layer is _head(model)
    return model


@right("head_only_copy")
def _(model):
    model = nn.Sequential(*[copy.deepcopy(layer).requires_grad_(False) for layer in model])
    _head(model).requires_grad_()
    return model


@wrong("head_only_copy", "not_independent")
def _(model):
    model = copy.copy(model).requires_grad_(False)
    _head(model).requires_grad_(True)
    return model


@wrong("head_only_copy", "original_changed")
def _(model):
    model = copy.deepcopy(model.requires_grad_(False))
    _head(model).requires_grad_(True)
    return model


@wrong("head_only_copy", "nothing_frozen")
def _(model):
    model = copy.deepcopy(model)
    for layer in model:
        layer.requires_grad = layer is _head(model)
    return model


@wrong("head_only_copy", "head_frozen")
def _(model):
    model = copy.deepcopy(model).requires_grad_(False)
    model[-1].requires_grad_(True)
    return model


@wrong("head_only_copy", "head_frozen")
def _(model):
    model = copy.deepcopy(model)
    for layer in model:
        if layer is not _head(model):
            layer.requires_grad_(False)
    return model


@wrong("head_only_copy", "others_trainable")
def _(model):
    model = copy.deepcopy(model)
    for layer in model:
        if isinstance(layer, nn.Linear):
            layer.requires_grad_(layer is _head(model))
    return model


@wrong("head_only_copy")
def _(model):
    model = copy.deepcopy(model).requires_grad_(False)
    _head(model).requires_grad_(True).reset_parameters()
    return model


def _remover(
    update=lambda old, mean, momentum: (1 - momentum) * old + momentum * mean.detach(),
    output=lambda x, mean, running: x - mean,
    learning=lambda module: module.training,
    keep=nn.Buffer,
):
    class Remover(nn.Module):
        def __init__(self, n, rate):
            super().__init__()
            self.rate, self.running_mean = rate, keep(torch.zeros(n))

        def forward(self, x):
            if not learning(self):
                return x - self.running_mean
            self.running_mean = update(self.running_mean, x.mean(0), self.rate)
            return output(x, x.mean(0), self.running_mean)

    return Remover


right("MeanRemover")(_remover())
wrong("MeanRemover", "not_a_buffer")(_remover(keep=lambda zeros: zeros))
wrong("MeanRemover", "not_a_buffer")(_remover(keep=nn.Parameter))
wrong("MeanRemover", "wrong_dimension")(_remover(output=lambda x, mean, running: x - x.mean()))
wrong("MeanRemover", "running_mean_in_training")(_remover(output=lambda x, mean, running: x - running))
wrong("MeanRemover", "gradient_cut")(_remover(output=lambda x, mean, running: x - mean.detach()))
wrong("MeanRemover", "not_updated")(_remover(lambda old, mean, momentum: old))
wrong("MeanRemover", "momentum_swapped")(_remover(lambda old, mean, momentum: mean.detach().lerp(old, momentum)))
wrong("MeanRemover", "buffer_in_graph")(_remover(lambda old, mean, momentum: old.lerp(mean, momentum)))
wrong("MeanRemover", "mode_ignored")(_remover(learning=lambda module: True))
wrong("MeanRemover", "mode_ignored")(_remover(learning=lambda module: module.train))
wrong("MeanRemover", "mode_ignored")(_remover(learning=lambda module: torch.is_grad_enabled()))
wrong("MeanRemover")(_remover(learning=lambda module: module.training and torch.is_grad_enabled()))
wrong("MeanRemover")(_remover(lambda old, mean, momentum: old + momentum * mean.detach()))
wrong("MeanRemover")(_remover(lambda old, mean, momentum: old.lerp(mean.detach(), 0.1)))
wrong("MeanRemover")(_remover(lambda old, mean, momentum: old.lerp(mean.detach()[None], momentum)))
wrong("MeanRemover")(_remover(output=lambda x, mean, running: x.sub_(mean)))


@right("MeanRemover")
class _(nn.Module):
    def __init__(self, width, momentum):
        super().__init__()
        self.momentum = momentum
        self.register_buffer("running_mean", torch.zeros(width))

    def forward(self, x):
        centre = x.sum(0) / len(x) if self.training else self.running_mean
        if self.training:
            self.running_mean.lerp_(centre.detach(), self.momentum)
        return x - centre


@wrong("MeanRemover", "super_init_missing")
class _(nn.Module):
    def __init__(self, width, momentum):
        self.register_buffer("running_mean", torch.zeros(width))
