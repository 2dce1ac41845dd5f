"""Chapter 05's exercises. A module is judged by what it registers and computes, not by how its parts are named."""

import copy
from typing import Any

import torch
from torch import nn

from course_tutor.checking import Call, Exercises, Mistake, Wrong, call, diagnose, matches, shares_memory, trainable
from course_utils.language import later, tr

_NO_SUPER_INIT = {"super_init_missing": r"before Module\.__init__|no attribute '_(modules|parameters|buffers)'"}
_NO_SUPER_INIT_TEXT = (
    "the module has nowhere to register its parts yet. What has to come first in the `__init__` of every module?"
)

EXERCISES = Exercises("05_nn_module")


def _expect_a(made: Call, kind: type[nn.Module]) -> Any:
    if made.result is None:
        made.fail(Wrong("it gave `None` where an `nn.{kind}` belongs. Is a `return` missing?", kind=kind.__name__))
    if not isinstance(made.result, kind):
        got = type(made.result).__name__
        made.fail(Wrong("it gave a value of type `{got}`, not `nn.{kind}`.", got=got, kind=kind.__name__))
    return made.result


def linear_from(weight: torch.Tensor, bias: torch.Tensor) -> nn.Linear:
    n_outputs, n_inputs = weight.shape
    layer = nn.Linear(n_inputs, n_outputs)
    with torch.no_grad():
        layer.weight.copy_(weight)
        layer.bias.copy_(bias)
    return layer


def _verify_linear_from(answer: Any) -> None:
    crashes = {
        "not_a_parameter": "cannot assign .* as parameter",
        "recorded_write": "leaf Variable that requires grad",
        "sizes_swapped": r"size of tensor a \(3\) must match the size of tensor b \(2\)|"
        r"size of tensor a \(2\) must match the size of tensor b \(3\)|expanded size of the tensor \(2\)",
    }
    cases = [(torch.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]), torch.tensor([10.0, 20.0]))]
    cases += [(torch.randn(n, m), torch.randn(n)) for n, m in [(3, 3), (1, 4), (5, 1)]]
    for weight, bias in cases:
        made = call(answer, weight=weight, bias=bias, crashes=crashes)
        layer = _expect_a(made, nn.Linear)
        if (layer.in_features, layer.out_features) == weight.shape != weight.T.shape:
            made.fail(Mistake("sizes_swapped").showing(yours=repr(layer)))
        if (layer.out_features, layer.in_features) != weight.shape:
            made.fail(Wrong("the layer's size does not match the weight's shape.").showing(yours=repr(layer)))
        for name, numbers in made.inputs.items():
            held = getattr(layer, name)
            if not matches(held, numbers, 0, 0):
                made.fail(Mistake("other_numbers", name=name).showing(**{f"layer.{name}": held}))
            if not (isinstance(held, nn.Parameter) and held.requires_grad and held.is_leaf):
                made.fail(Mistake("not_trainable", name=name))
            if shares_memory(held, made.given[name]):
                made.fail(Mistake("shares_memory", name=name))
        made.expect_inputs_unchanged()


EXERCISES.add(
    reference=linear_from,
    verify=_verify_linear_from,
    section="A layer is a matrix and a shift",
    mistakes={
        "sizes_swapped": "the layer's two sizes are the wrong way round. Compare the order of `nn.Linear`'s "
        "arguments with the shape of its weight.",
        "not_a_parameter": "a layer will not take a plain tensor in place of its parameter. Can you keep the "
        "parameter that it has, and change the numbers inside?",
        "recorded_write": "autograd refuses to track a write into a parameter. How does `descend` get round that?",
        "other_numbers": "the layer's `{name}` does not hold the numbers that were given.",
        "not_trainable": "the numbers are right, but the layer's `{name}` is not a parameter that gets gradients.",
        "shares_memory": "the layer's `{name}` shares its memory with the caller's tensor, so training the layer "
        "would change that tensor.",
    },
    hints=[
        "Make a layer of the right size first. It will hold random numbers, which you can then overwrite.",
        "`copy_` writes one tensor's numbers into another. A write into a parameter belongs in `torch.no_grad()`.",
    ],
    why="The weight has one row for each output, so its shape is the reverse of the arguments. `copy_` writes "
    "into the layer's own parameters, which stay trainable and keep their own memory.",
)


def _set_small_integers(module: nn.Module) -> None:
    """Parameters that read well in feedback, of both signs and never zero."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.copy_(torch.randint(1, 5, parameter.shape) * (2 * torch.randint(2, parameter.shape) - 1))


def merge_layers(first: nn.Linear, second: nn.Linear) -> tuple[torch.Tensor, torch.Tensor]:
    weight = second.weight @ first.weight
    bias = second.weight @ first.bias + second.bias
    return weight, bias


def _verify_merge_layers(answer: Any) -> None:
    for position, (n, m, k) in enumerate([(2, 2, 2), (3, 3, 3), (3, 4, 2), (1, 5, 1), (4, 1, 3)]):
        first, second = nn.Linear(n, m), nn.Linear(m, k)
        layers = nn.ModuleDict({"first": first, "second": second})
        if position == 0:
            _set_small_integers(layers)
        weight, bias = merge_layers(first, second)
        try:
            made = call(answer, first=first, second=second)
            if not isinstance(made.result, tuple | list) or len(made.result) != 2:
                made.fail(Wrong("it should return a pair, `(weight, bias)`.").showing(yours=made.result))
            weights = {"transposed": weight.T}
            biases = {"first_bias_lost": second.bias, "second_bias_lost": second.weight @ first.bias}
            if n == m == k:
                weights["wrong_order"] = first.weight @ second.weight
                biases["biases_added"] = first.bias + second.bias
            Call({}, {}, made.result[0]).expect(weight, weights)
            Call({}, {}, made.result[1]).expect(bias, biases)
            for name, layer in layers.items():
                if not matches(made.given[name].state_dict(), layer.state_dict(), 0, 0):
                    made.fail(Wrong("it changed the layer `{name}`.", name=name))
        except Wrong as wrong:
            rest = {label: value for label, value in wrong.details.items() if label not in layers}
            wrong.details = {**layers.state_dict(), **rest}
            raise


EXERCISES.add(
    reference=merge_layers,
    verify=_verify_merge_layers,
    section="Activation functions make curves",
    mistakes={
        "transposed": "the weight is transposed. `nn.Linear` keeps one row for each output.",
        "wrong_order": "the two weights are multiplied in the wrong order. Which order would fit if the layers "
        "went from 3 features to 4, and from 4 to 2?",
        "biases_added": "the weight is right, and the bias is the plain sum of the two. But the first bias has "
        "to pass through the second layer.",
        "first_bias_lost": "the weight is right, but the first layer's bias has gone missing.",
        "second_bias_lost": "the weight is right, but the second layer's bias has gone missing.",
    },
    hints=[
        "Multiply out `c * (a * x + b) + d` on paper. What stands in front of `x`, and what is left over?",
        "The weight is a product of the two weights, with shape `(second.out_features, first.in_features)`.",
        "The bias is what comes out when `x` is all zeros. What does the second layer receive then?",
    ],
    why="For one example, `W2 @ (W1 @ x + b1) + b2` multiplies out to `(W2 @ W1) @ x + (W2 @ b1 + b2)`. A ReLU between "
    "the layers would stop you from opening the brackets, and that is its whole job.",
)


def _run(module: nn.Module, x: torch.Tensor) -> Call:
    """Call this very module on a copy of `x`, which it must leave as it is."""
    made = call(module, x=x)
    made.expect_inputs_unchanged()
    return made


def _shapes(module: nn.Module) -> list[tuple[int, ...]]:
    return [tuple(parameter.shape) for parameter in module.parameters()]


def hidden_stack(width: int, depth: int) -> nn.Sequential:
    layers = []
    for _ in range(depth):
        layers.extend([nn.Linear(width, width), nn.ReLU()])
    return nn.Sequential(*layers)


def _faulty_hidden_stack(width: int, depth: int) -> nn.Sequential:
    block = [nn.Linear(width, width), nn.ReLU()]
    return nn.Sequential(*(block * depth))


def _verify_hidden_stack(answer: Any) -> None:
    for width, depth in [(4, 3), (6, 1), (5, 2), (8, 5)]:
        made = call(answer, width=width, depth=depth)
        model = _expect_a(made, nn.Sequential)
        layers = [each for _, each in model.named_modules(remove_duplicate=False) if isinstance(each, nn.Linear)]
        if len(layers) != depth:
            made.fail(Mistake("wrong_depth", depth=depth, got=len(layers)))
        if any(_shapes(layer) != [(width, width), (width,)] for layer in layers):
            made.fail(Wrong("each layer should go from `width` to `width` features, and have a bias."))
        separate = {parameter.data_ptr() for layer in layers for parameter in layer.parameters()}
        if len(separate) < 2 * depth:
            made.fail(Mistake("shared_parameters", depth=depth, got=len(separate), n=2 * depth))
        x = bent = straight = 5 * torch.randn(6, width)
        for layer in layers:
            bent, straight = torch.relu(layer(bent)), layer(straight)
        try:
            _run(model, x).expect(bent, {"no_activation": straight})
        except Wrong as wrong:
            made.fail(wrong.showing(model=repr(model)))


EXERCISES.add(
    reference=hidden_stack,
    starter=_faulty_hidden_stack,
    verify=_verify_hidden_stack,
    section="A module of your own",
    mistakes={
        "shared_parameters": "{depth} layers should have {n} separate parameter tensors, and these have {got}. "
        "How many times does your code call `nn.Linear`?",
        "wrong_depth": "the number of linear layers should be {depth}, and it is {got}.",
        "no_activation": "the layers are separate now, but with no activation function between them "
        "they collapse into one.",
    },
    hints=[
        "Make `model = hidden_stack(4, 3)`, and try `model[0] is model[2]`.",
        "Multiplying a list repeats the same objects. Each layer has to come from its own call of `nn.Linear`.",
    ],
    why="`block * depth` lists one layer `depth` times, so every position uses the same weight. The loop makes a "
    "new layer on each pass. Sharing the ReLU would be harmless, as it holds nothing.",
)


class GatedShortcut(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = nn.Linear(width, width)
        self.gate = nn.Parameter(torch.tensor(0.0))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.gate * torch.relu(self.layer(x))


def _shortcut_parameters(made: Call, width: int) -> list[nn.Parameter]:
    """The gate, bias and weight, told apart by their sizes."""
    module = _expect_a(made, nn.Module)
    parameters = sorted(module.parameters(), key=torch.numel)
    sizes = [parameter.numel() for parameter in parameters]
    if sizes != [1, width, width * width]:
        if width * width not in sizes and set(sizes) <= {1}:
            wrong: Wrong = Mistake("layer_not_registered")
        elif sizes == [width, width * width]:
            wrong = Mistake("gate_not_registered")
        else:
            wrong = Wrong("the parameters should be the layer's weight and bias, and a gate of one number.")
        made.fail(wrong.showing(**{later("shapes of the parameters"): str(_shapes(module))}))
    if not parameters[0].is_floating_point() or not all(parameter.requires_grad for parameter in parameters):
        made.fail(Wrong("one of the parameters is frozen, so it cannot be trained."))
    if parameters[0].item() != 0:
        made.fail(Mistake("gate_not_zero", got=parameters[0].item()))
    return parameters


def _verify_gated_shortcut(answer: Any) -> None:
    for width in (3, 5):
        made = call(answer, width=width, crashes=_NO_SUPER_INIT)
        gate, bias, weight = parameters = _shortcut_parameters(made, width)
        module = made.result
        _set_small_integers(module)
        for value, rows in [(0.5, 2), (-1.5, width), (0.0, 4), (2.0, 1)]:
            nn.init.constant_(gate, value)
            x = torch.randint(-4, 5, (rows, width)) / 2
            linear, scale = x @ weight.T + bias, gate.reshape(())
            expected = x + scale * linear.relu()
            known = {
                "no_shortcut": scale * linear.relu(),
                "no_activation": x + scale * linear,
                "relu_misplaced": (x + scale * linear).relu(),
            }
            if value < 0:
                known["relu_misplaced"] = x + (scale * linear).relu()
            try:
                _run(module, x).expect(expected, known)
                _expect_shortcut_gradients(module, x, parameters)
            except Wrong as wrong:
                wrong.details = {"gate": value, "weight": weight.data, "bias": bias.data, **wrong.details}
                raise


def _expect_shortcut_gradients(module: nn.Module, x: torch.Tensor, parameters: list[nn.Parameter]) -> None:
    gate, bias, weight = parameters
    x = x.clone().requires_grad_()
    expected = x + gate.reshape(()) * (x @ weight.T + bias).relu()
    # At an input of exactly zero, one way of writing ReLU has slope 0 and another has slope 1.
    upstream = torch.randn(x.shape) * (x @ weight.T + bias != 0)
    output = module(x.clone())
    if not output.requires_grad:
        raise Mistake("gradient_cut")
    got = torch.autograd.grad(output, [x, *parameters], upstream, materialize_grads=True)
    if not matches(got, torch.autograd.grad(expected, [x, *parameters], upstream)):
        raise Mistake("gradient_cut")


EXERCISES.add(
    reference=GatedShortcut,
    verify=_verify_gated_shortcut,
    section="A module of your own",
    mistakes={
        "super_init_missing": _NO_SUPER_INIT_TEXT,
        "layer_not_registered": "the layer is not among the module's parameters, so it would never be trained. "
        "Where do you create it, and where do you keep it?",
        "gate_not_registered": "the layer is registered, but the gate is not, so it would stay at 0 for ever. "
        "Which tensors does a module count as parameters?",
        "gate_not_zero": "the gate starts at {got:.3g}, and it should start at 0.",
        "no_shortcut": "the output is the gated part alone. The input should bypass the layer as well.",
        "no_activation": "the layer's output is used as it is, negative values included.",
        "relu_misplaced": "the ReLU covers too much. It should apply to the layer's output, and to nothing else.",
        "gradient_cut": "the output is right, but its gradients are not. Look for something that takes a value "
        "out of the graph, such as `item()`, `detach()` or an `if` on the gate.",
    },
    hints=[
        "Use `HandLinear` as a pattern, and remember its slip. Which parts must exist before the first call?",
        "After `super().__init__()`, assign an `nn.Linear` and an `nn.Parameter` to attributes of `self`.",
        "The gate is `nn.Parameter(torch.tensor(0.0))`, and `forward` is the formula, in one line.",
    ],
    why="Assigning the layer and the `nn.Parameter` registers both. With the gate at 0 the module starts by "
    "passing `x` through untouched, so no signal fades however many you stack. The gate still gets a gradient, "
    "and opens as far as it helps.",
)


def dead_units(model: nn.Module, x: torch.Tensor) -> list[int]:
    counts = []

    def hook(module: nn.Module, inputs: object, output: torch.Tensor) -> None:
        counts.append(int((output == 0).all(dim=0).sum()))

    handles = [part.register_forward_hook(hook) for part in model.modules() if isinstance(part, nn.ReLU)]
    model(x)
    for handle in handles:
        handle.remove()
    return counts


def _layer_with_dead_units(n_inputs: int, n_outputs: int, dead: int) -> nn.Linear:
    """The first `dead` units are far below zero, and the last is barely above it."""
    layer = nn.Linear(n_inputs, n_outputs).requires_grad_(False)
    layer.bias[:dead] = -100
    layer.weight[-1], layer.bias[-1] = 0, 1e-9
    return layer.requires_grad_(True)


class _Branches(nn.Module):
    """Not a chain: it calls its parts in another order than it made them in, and one of its ReLUs twice."""

    def __init__(self) -> None:
        super().__init__()
        self.last = nn.Sequential(_layer_with_dead_units(6, 7, 4), nn.ReLU())
        self.left, self.right = _layer_with_dead_units(3, 6, 1), _layer_with_dead_units(3, 6, 3)
        self.relu = nn.ReLU()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.last(self.relu(self.left(x)) + self.relu(self.right(x)))


def _relu_outputs(model: nn.Module, x: torch.Tensor, *, nested: bool = True) -> list[torch.Tensor]:
    model, outputs = copy.deepcopy(model), []
    for part in model.modules() if nested else model.children():
        if isinstance(part, nn.ReLU):
            part.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    model(x)
    return outputs


def _hooks(model: nn.Module) -> int:
    return sum(len(part._forward_hooks) + len(part._forward_pre_hooks) for part in model.modules())


def _verify_dead_units(answer: Any) -> None:
    def chain() -> nn.Sequential:
        return nn.Sequential(_layer_with_dead_units(3, 6, 2), nn.ReLU(), _layer_with_dead_units(6, 5, 1), nn.ReLU())

    nested = nn.Sequential(chain(), nn.Linear(5, 4), nn.Tanh(), _layer_with_dead_units(4, 4, 3), nn.ReLU())
    for model, rows in [(chain(), 8), (nested, 7), (_Branches(), 9), (chain(), 1), (nn.Linear(3, 2), 4)]:
        x = 3 * torch.randn(rows, 3)
        outputs = _relu_outputs(model, x)
        known = {
            "zero_in_any_row": [int((output == 0).any(dim=0).sum()) for output in outputs],
            "zeros_counted": [int((output == 0).sum()) for output in outputs],
            "rows_counted": [int((output == 0).all(dim=1).sum()) for output in outputs],
            "nested_missed": [int((output == 0).all(dim=0).sum()) for output in _relu_outputs(model, x, nested=False)],
        }
        try:
            made = call(answer, model=model, x=x, crashes={"chain_assumed": "'_Branches' object is not (iter|subscr)"})
            made.expect(dead_units(model, x), known)
            if _hooks(made.given["model"]):
                made.fail(Mistake("hooks_left"))
            made.expect_inputs_unchanged()
        except Wrong as wrong:
            wrong.showing(model=repr(model))
            raise


EXERCISES.add(
    reference=dead_units,
    verify=_verify_dead_units,
    section="A deep network that will not learn",
    mistakes={
        "zero_in_any_row": "these are the neurons that are zero for at least one example. That is normal for a "
        "ReLU: a dead neuron is zero for all of them.",
        "zeros_counted": "these are counts of single zeros. A neuron is a whole column of the output.",
        "rows_counted": "these look like counts of rows that are all zero. A neuron is a column of the output.",
        "nested_missed": "the ReLUs inside an inner module were missed. Only the model's own parts were visited.",
        "chain_assumed": "this model is not a `Sequential`, so you cannot step through its layers. Only its own "
        "`forward` knows the order. How did `layer_stds` see inside?",
        "hooks_left": "the counts are right, but hooks are still attached, and would run at every later call.",
    },
    hints=[
        "`layer_stds` has the same outline. What differs: which modules get a hook, and what does it measure?",
        "Pick the modules with `isinstance(part, nn.ReLU)`. In the hook, `output` has shape `(examples, neurons)`.",
        "`(output == 0).all(dim=0)` is true for each dead neuron. Sum it, and convert the sum with `int`.",
    ],
    why="A hook runs whenever its module is called, so the counts arrive in the order of the calls, whatever "
    "`forward` does. `hook` returns nothing on purpose: a value returned by a hook would replace the output.",
)


def head_only_copy(model: nn.Sequential) -> nn.Sequential:
    copied = copy.deepcopy(model)
    copied.requires_grad_(False)
    linear_layers = [layer for layer in copied if isinstance(layer, nn.Linear)]
    linear_layers[-1].requires_grad_(True)
    return copied


def _verify_head_only_copy(answer: Any) -> None:
    normed = nn.Sequential(nn.Linear(2, 4, bias=False), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(), nn.Linear(4, 3))
    normed(torch.randn(5, 2))  # moves the running statistics
    cases = [
        (nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)), 2),
        (nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 1), nn.Sigmoid()), 4),
        (normed, 4),
        (nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 2, bias=False), nn.BatchNorm1d(2)), 2),
        (nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 2).requires_grad_(False)), 2),
        (nn.Sequential(nn.Linear(2, 1)), 0),
    ]
    for model, head in cases:
        try:
            made = call(answer, model=model)
            copied, given = _expect_a(made, nn.Sequential), made.given["model"]
            originals = {tensor.data_ptr() for tensor in given.state_dict().values()}
            if any(tensor.data_ptr() in originals for tensor in copied.state_dict().values()):
                made.fail(Mistake("not_independent"))
            if trainable(given) != trainable(model) or not matches(given.state_dict(), model.state_dict(), 0, 0):
                made.fail(Mistake("original_changed"))
            if repr(copied) != repr(model) or not matches(copied.state_dict(), model.state_dict(), 0, 0):
                made.fail(Wrong("the copy should have the same layers as `model`, and the same numbers in them."))
            expected, got = [f"{head}.{name}" for name, _ in model[head].named_parameters()], trainable(copied)
            if got != expected:
                if set(expected) - set(got):
                    mistake = "head_frozen"
                else:
                    mistake = "nothing_frozen" if got == trainable(model) else "others_trainable"
                made.fail(Mistake(mistake).showing(**{later("should be trainable"): expected, later("trainable"): got}))
        except Wrong as wrong:
            wrong.showing(model=repr(model))
            raise


EXERCISES.add(
    reference=head_only_copy,
    verify=_verify_head_only_copy,
    section="Putting a trained model to use",
    mistakes={
        "not_independent": "the result shares tensors with `model`, so training one would change the other.",
        "original_changed": "the result is a copy, but `model` has changed too. Which of the two did you freeze?",
        "nothing_frozen": "nothing was frozen. Assigning to `layer.requires_grad` only gives the module a new "
        "attribute, which its parameters never read. Could that be it?",
        "head_frozen": "the last `nn.Linear` is not fully trainable. Did you call its `requires_grad_` method? "
        "It may have been frozen to begin with, and it is not always the model's last module.",
        "others_trainable": "the head is trainable, but so are some other parameters. Linear layers are not the "
        "only ones that have any.",
    },
    hints=[
        "There are three steps: copy, freeze, and unfreeze. Which object should each of them work on?",
        "`copy.deepcopy` makes the copy. Freeze all of it, then find the head with `isinstance(layer, nn.Linear)`.",
    ],
    why="Freezing everything and then unfreezing the head covers every kind of layer, and a head that was frozen "
    "before. The running statistics of a batch norm are not parameters: they still move in training mode.",
)


class MeanRemover(nn.Module):
    def __init__(self, width: int, momentum: float) -> None:
        super().__init__()
        self.momentum = momentum
        self.running_mean = nn.Buffer(torch.zeros(width))  # short for register_buffer

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.training:
            return x - self.running_mean
        mean = x.mean(dim=0)
        with torch.no_grad():
            self.running_mean.add_(self.momentum * (mean - self.running_mean))
        return x - mean


def _expect_running_mean(module: nn.Module, expected: torch.Tensor, known: dict[str, torch.Tensor]) -> None:
    buffers = dict(module.named_buffers())
    if list(buffers) != ["running_mean"] or list(module.state_dict()) != ["running_mean"]:
        names = {later("buffers"): list(buffers), later("state dict"): list(module.state_dict())}
        raise Mistake("not_a_buffer").showing(**names)
    held = buffers["running_mean"]
    if held.requires_grad:
        raise Mistake("buffer_in_graph")
    if not matches(held, expected):
        wrong = diagnose(held, known, Wrong("`running_mean` does not have the expected shape and values."))
        raise wrong.showing(**{later("expected running_mean"): expected, later("your running_mean"): held.clone()})


def _verify_mean_remover_step(module: nn.Module, x: torch.Tensor, before: torch.Tensor, momentum: float) -> None:
    mean = x.mean(dim=0)
    after = torch.lerp(before, mean, momentum) if module.training else before
    ran = _run(module, x)
    if module.training:
        known = {"wrong_dimension": x - x.mean(), "running_mean_in_training": x - after}
        ran.expect(x - mean, known)
        _expect_running_mean(module, after, {"not_updated": before, "momentum_swapped": mean.lerp(before, momentum)})
    else:
        ran.expect(x - before, {"mode_ignored": x - mean})
        _expect_running_mean(module, before, {"mode_ignored": before.lerp(mean, momentum)})


# By whether the module is in training mode, and whether gradients are on.
_MODES = {
    (True, True): later("training"),
    (True, False): later("training, under no_grad"),
    (False, True): later("evaluation"),
    (False, False): later("evaluation, under no_grad"),
}


def _verify_mean_remover(answer: Any) -> None:
    for width, momentum in [(2, 0.1), (4, 0.75)]:
        module = _expect_a(call(answer, width=width, momentum=momentum, crashes=_NO_SUPER_INIT), nn.Module)
        running = torch.zeros(width)
        _expect_running_mean(module, running, {})
        steps = [(True, True, 3), (True, True, 4), (False, True, 3), (True, False, 5), (False, False, 1)]
        for training, gradients, rows in [*steps, (True, True, 1), (True, True, 2)]:
            x = torch.randint(20, (rows, width)) + 10.0 * torch.arange(width)
            module.train(training)
            try:
                with torch.set_grad_enabled(gradients):
                    _verify_mean_remover_step(module, x, running, momentum)
            except Wrong as wrong:
                wrong.details = {
                    later("mode"): _MODES[training, gradients],
                    "momentum": momentum,
                    tr("{name} before", name="running_mean"): running,
                    **wrong.details,
                }
                wrong.details.setdefault("x", x)
                raise
            running = running.lerp(x.mean(dim=0), momentum) if training else running

        x, upstream = torch.randn(3, width, requires_grad=True), torch.randn(3, width)
        for training, expected in [(True, upstream - upstream.mean(dim=0)), (False, upstream)]:
            output = module.train(training)(x.clone())
            running = running.lerp(x.detach().mean(dim=0), momentum) if training else running
            _expect_running_mean(module, running, {})
            if not output.requires_grad or not matches(torch.autograd.grad(output, x, upstream)[0], expected):
                raise Mistake("gradient_cut")


EXERCISES.add(
    reference=MeanRemover,
    verify=_verify_mean_remover,
    section="Layers with two modes",
    mistakes={
        "super_init_missing": _NO_SUPER_INIT_TEXT,
        "not_a_buffer": "the state dict should hold one entry, a buffer called `running_mean`. How did "
        "`Forecaster` keep its mean?",
        "wrong_dimension": "one mean was taken over the whole batch. Each column should have its own.",
        "running_mean_in_training": "in training mode it subtracts the running mean. It should subtract the "
        "batch's own mean there.",
        "not_updated": "the output is right, but `running_mean` did not move. It should at every call in training "
        "mode, under `no_grad` too.",
        "momentum_swapped": "`momentum` weighs the old running mean. It should weigh the batch's mean.",
        "mode_ignored": "in evaluation mode it still makes use of the batch's mean. Which flag does `eval()` set?",
        "buffer_in_graph": "`running_mean` has become part of the graph, and would keep every batch's graph "
        "alive. Its update should not be tracked.",
        "gradient_cut": "the output is right, but its gradient is not. Only the buffer's update should be "
        "untracked, and not the subtraction or the batch's mean.",
    },
    hints=[
        "Write the two modes as two branches of `forward`. What tells a module which mode it is in?",
        "Create the buffer with `register_buffer`, and branch on `self.training`.",
        "Compute the mean as usual. Then, under `torch.no_grad()`, add `momentum * (mean - running_mean)` to the "
        "buffer.",
    ],
    why="`self.training` is the flag that `train()` and `eval()` set. The mean is tracked as usual, so "
    "gradients flow through it, and only the buffer's update is under `no_grad`. `nn.BatchNorm1d` does the same "
    "for the variance too, and adds a learned scale and shift.",
)
