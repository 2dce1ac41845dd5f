"""Chapter 06's exercises. A loss is judged by its value and by its gradient."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from course_tutor.checking import Call, Exercises, Mistake, Wrong, call, matches
from course_utils.language import later

EXERCISES = Exercises("06_losses_and_optimizers")


def _expect_loss(made: Call, reference: Callable[..., Any], known: Mapping[str, Any], atol: float = 1e-5) -> None:
    """The result must be the reference's loss, with the reference's gradient for the first input."""
    name = next(iter(made.inputs))
    expected = reference(*made.inputs.values())
    if isinstance(made.result, float):
        made.fail(Mistake("not_tracked"))
    made.expect(expected, known, atol=atol)
    made.expect_inputs_unchanged()
    if not made.result.requires_grad:
        made.fail(Mistake("not_tracked"))
    back = call(lambda *_: torch.autograd.grad(made.result, made.given[name], allow_unused=True)[0], **made.inputs)
    if back.result is None:
        made.fail(Mistake("not_tracked"))
    (gradient,) = torch.autograd.grad(expected, made.inputs[name])
    if not matches(back.result, gradient, atol=atol):
        made.fail(Wrong("the loss is right, but its gradient is not.").showing(expected=gradient, yours=back.result))


def smooth_l1(prediction: torch.Tensor, y: torch.Tensor, beta: float) -> torch.Tensor:
    size = (prediction - y).abs()
    return torch.where(size < beta, size**2 / (2 * beta), size - beta / 2).mean()


def _verify_smooth_l1(answer: Any) -> None:
    cases = [
        (torch.tensor([1.0, 10.0, -4.0, 3.0]), torch.tensor([0.0, 4.0, 1.0, 3.0]), 2.0),
        (torch.randn(5, 3), torch.randn(5, 3), 0.5),
        (10 * torch.randn(6, 1).double(), torch.randn(6, 1).double(), 7.0),
    ]
    for prediction, y, beta in cases:
        error = prediction - y
        known = {
            "sign_kept": torch.where(error < beta, error**2 / (2 * beta), error - beta / 2).mean(),
            "summed": smooth_l1(prediction, y, beta) * y.numel(),
            "averaged_first": smooth_l1(error.abs().mean(), torch.tensor(0.0), beta),
        }
        crashes = {"python_if": "Boolean value of Tensor"}
        made = call(answer, prediction=prediction.requires_grad_(), y=y, beta=beta, crashes=crashes)
        _expect_loss(made, smooth_l1, known)


_NOT_TRACKED = (
    "the result is cut off from the computation graph, so `backward()` cannot start from it. Look for `item()`, "
    "`detach()` or `torch.tensor(...)`."
)


EXERCISES.add(
    reference=smooth_l1,
    without=("smooth_l1_loss", "huber_loss"),
    verify=_verify_smooth_l1,
    section="What counts as wrong",
    mistakes={
        "python_if": "a Python `if` makes one choice for the whole tensor, and each error needs its own.",
        "sign_kept": "large *negative* errors are squared, as if they were small. The formula is about an error's "
        "size.",
        "summed": "this is the sum over the elements, and it should be their mean.",
        "averaged_first": "the formula was applied to the average error. Apply it to each error, then average.",
        "not_tracked": _NOT_TRACKED,
    },
    hints=[
        "Work in three steps: the size of each error, the cost of each, and the mean.",
        "Compute both formulas for every element, and let `torch.where(size < beta, ..., ...)` choose.",
    ],
    why="At `size == beta` the two formulas have the same value and the same slope, so they join without a corner.",
)


def _is_finite(value: object) -> bool:
    return not isinstance(value, torch.Tensor) or bool(value.isfinite().all())


def stable_softmax(x: torch.Tensor, dim: int) -> torch.Tensor:
    powers = (x - x.amax(dim=dim, keepdim=True)).exp()
    return powers / powers.sum(dim=dim, keepdim=True)


def _verify_stable_softmax(answer: Any) -> None:
    small = torch.tensor([[2.0, 1.0, -1.0], [0.0, 0.5, 3.0]])
    ordinary = [(small, 1), (small, 0), (torch.randn(3, 3), -1), (torch.randn(2, 3, 4), 1), (torch.randn(5), 0)]
    for x, dim in [*ordinary, (torch.randn(2, 1, 3).double(), -3)]:
        made = call(
            answer, x=x, dim=dim, crashes={"dimension_dropped": "must match the size", "max_pair": "return_types"}
        )
        known = {"dim_ignored": x.softmax(-1 if dim == 0 else 0), "one_total": x.flatten().softmax(0).view_as(x)}
        made.expect(stable_softmax(x, dim), known)
        made.expect_inputs_unchanged()

    apart = small + torch.tensor([[10_000.0], [-10_000.0]])
    extreme = [
        (small + 1000, 1, "overflow"),
        (small - 1000, 1, "underflow"),
        (torch.tensor([[-500.0, 0.0, 500.0]]), 1, "overflow"),
        (torch.tensor([[-1000.0, 300.0, 301.0]]), 1, "overflow"),
        (apart, 1, "one_shift"),
        (apart.T, 0, "one_shift"),
        (torch.tensor([3e38, -3e38, 0.0]), 0, "overflow"),
    ]
    for x, dim, mistake in extreme:
        made = call(answer, x=x, dim=dim)
        if not _is_finite(made.result):
            made.fail(Mistake(mistake).showing(yours=made.result))
        # exp(x - logsumexp(x)) is a right answer, and near 10,000 it keeps only three decimals.
        made.expect(stable_softmax(x, dim), atol=1e-3)


EXERCISES.add(
    reference=stable_softmax,
    without=("softmax", "log_softmax", "special_softmax", "special_log_softmax"),
    verify=_verify_stable_softmax,
    section="From scores to probabilities",
    mistakes={
        "dimension_dropped": "a reduction dropped its dimension, so its result no longer lines up with `x`.",
        "max_pair": "with a `dim`, `max` returns a pair: the values and their positions. `amax` gives the values.",
        "dim_ignored": "the values add up to 1 along another dimension than `dim`.",
        "one_total": "the whole tensor adds up to 1. Each line along `dim` should.",
        "overflow": "it is right for small values, but here `exp` overflows. How large may its input be?",
        "underflow": "every `exp` in a row underflowed to 0, and 0 / 0 is `nan`. Very negative rows need moving too.",
        "one_shift": "it copes while the rows are alike, but no single shift suits both of these. The lower one "
        "underflows to 0 / 0.",
    },
    hints=[
        "You may subtract any number from a whole row. For which inputs can `exp` never overflow?",
        "If a row's largest value is 0, no power exceeds 1, and the total is at least 1.",
        "Subtract `x.amax(dim=dim, keepdim=True)` before `exp`, and keep the dimension in the sum as well.",
    ],
    why="After the shift each line's largest value is 0. So no power overflows, and the total holds a 1 and "
    "cannot be 0. Powers that underflow were too small to matter.",
)


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    right = logits[torch.arange(len(labels)), labels]
    return (logits.logsumexp(dim=1) - right).mean()


def _verify_cross_entropy(answer: Any) -> None:
    small, two = torch.tensor([[2.0, 1.0, -1.0], [0.0, 0.5, 3.0]]), torch.tensor([0, 1])
    ordinary = [
        (small, two),
        (torch.randn(4, 4), torch.tensor([2, 0, 3, 3])),
        (torch.randn(7, 3).double(), torch.randint(3, (7,))),
        (torch.randn(1, 5), torch.tensor([4])),
    ]
    for logits, labels in ordinary:
        expected, rows = cross_entropy(logits, labels), torch.arange(len(labels))
        known = {
            "summed": expected * len(labels),
            "sign_lost": -expected,
            "softmax_twice": cross_entropy(logits.softmax(dim=1), labels),
            "every_row_every_label": -logits.log_softmax(dim=1)[:, labels].mean(),
            "softmax_over_rows": -logits.log_softmax(dim=0)[rows, labels].mean(),
        }
        _expect_loss(call(answer, logits=logits.clone().requires_grad_(), labels=labels), cross_entropy, known)

    for logits in [small + torch.tensor([[1000.0], [-1000.0]]), 100 * small, 1e30 * small]:
        made = call(answer, logits=logits.requires_grad_(), labels=two)
        if not _is_finite(made.result):
            made.fail(Mistake("not_finite").showing(yours=made.result))
        if isinstance(made.result, torch.Tensor) and made.result.max() < cross_entropy(logits, two) / 2:
            made.fail(Mistake("capped").showing(expected=cross_entropy(logits, two), yours=made.result))
        _expect_loss(made, cross_entropy, {}, atol=1e-3)


EXERCISES.add(
    reference=cross_entropy,
    without=("cross_entropy", "cross_entropy_loss", "nll_loss"),
    verify=_verify_cross_entropy,
    section="The price of being sure and wrong",
    mistakes={
        "summed": "this is the sum over the examples, and it should be their mean.",
        "sign_lost": "the sign is wrong. The log of a probability is negative, and a loss should not be.",
        "softmax_twice": "this is the loss that you get when probabilities are treated as logits.",
        "every_row_every_label": "each example was charged for every example's label. `[:, labels]` picks whole "
        "columns, and you want one element from each row.",
        "softmax_over_rows": "the probabilities add up to 1 over the examples. They should do so over the classes.",
        "not_finite": "it is right for small logits, but not finite for these. Either an `exp` overflowed, or a "
        "probability underflowed to 0 before its log was taken.",
        "capped": "the loss is finite but far too small. A small constant or a clamp inside the log puts a "
        "ceiling on the loss, and above the ceiling there is no gradient.",
        "not_tracked": _NOT_TRACKED,
    },
    hints=[
        "Use the log-sum-exp form of the loss. It never forms a probability.",
        "`logits.logsumexp(dim=1)` gives the first term for every example. Index with two lists for the second.",
    ],
    why="Both terms are about as large as the logits themselves, so nothing overflows or underflows. "
    "`logits.log_softmax(dim=1)` does the same subtraction for every class.",
)


def roll_downhill(loss_of: Callable[..., Any], point: torch.Tensor, lr: float, momentum: float, steps: int) -> None:
    optimizer = torch.optim.SGD([point], lr=lr, momentum=momentum)
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of(point).backward()
        optimizer.step()


def _faulty_roll_downhill(loss_of: Any, point: torch.Tensor, lr: float, momentum: float, steps: int) -> None:
    for _ in range(steps):
        optimizer = torch.optim.SGD([point], lr=lr, momentum=momentum)
        optimizer.zero_grad()
        loss_of(point).backward()
        optimizer.step()


def _verify_roll_downhill(answer: Any) -> None:
    def bowl(point: torch.Tensor) -> torch.Tensor:
        return ((point - 1) ** 2).sum()

    def end_of(start: torch.Tensor, lr: float, momentum: float, steps: int, keep: float = 0) -> torch.Tensor:
        point, velocity, gradient = start, torch.zeros_like(start), torch.zeros_like(start)
        for _ in range(steps):
            gradient = keep * gradient + 2 * (point - 1)
            velocity = momentum * velocity + gradient
            point = point - lr * velocity
        return point

    for start, lr, momentum, steps in [(torch.tensor([5.0, -3.0]), 0.1, 0.5, 3), (torch.randn(2, 3), 0.02, 0.9, 8)]:
        point = start.clone().requires_grad_()
        made = call(answer, loss_of=bowl, point=point, lr=lr, momentum=momentum, steps=steps)
        made.result = made.given["point"]
        known = {"velocity_lost": end_of(start, lr, 0, steps), "not_cleared": end_of(start, lr, momentum, steps, 1)}
        made.expect(end_of(start, lr, momentum, steps), known)


EXERCISES.add(
    reference=roll_downhill,
    starter=_faulty_roll_downhill,
    verify=_verify_roll_downhill,
    section="Momentum",
    mistakes={
        "velocity_lost": "`point` ends where plain gradient descent would, with no momentum. Where is the "
        "velocity kept between two steps?",
        "not_cleared": "the momentum works, but each step follows the sum of all the gradients so far.",
    },
    hints=[
        "By hand, `velocity` was made before the loop. Who holds it here?",
        "A new optimizer remembers nothing. How many does this function make?",
    ],
    why="An optimizer's memory of earlier steps lives in the optimizer, so there must be one for the whole run. "
    "Running a notebook cell that makes the optimizer again has the same effect as this bug.",
)


def adam_moves(gradients: torch.Tensor, lr: float) -> torch.Tensor:
    parameters = m = v = torch.zeros_like(gradients[0])
    for t, g in enumerate(gradients, start=1):
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v + 0.001 * g**2
        parameters = parameters - lr * (m / (1 - 0.9**t)) / ((v / (1 - 0.999**t)).sqrt() + 1e-8)
    return parameters


def _verify_adam_moves(answer: Any) -> None:
    def slipped(gradients: torch.Tensor, lr: float, first: float = 1, inside: float = 0) -> torch.Tensor:
        moved = m = v = torch.zeros_like(gradients[0])
        for step, g in enumerate(gradients):
            m, v, t = m.lerp(g, 0.1), v.lerp(g**2, 0.001), step + first
            moved = moved - lr * (m / (1 - 0.9**t)) / ((v / (1 - 0.999**t) + inside).sqrt() + 1e-8 - inside)
        return moved

    cases = [
        (torch.tensor([[4.0, -1.0], [2.0, 3.0], [-1.0, 0.5]]), 0.1),
        (torch.randn(30, 4), 0.03),
        (torch.tensor([[1e3, 1e-5, 1e-8, 0.0]]), 1.0),
    ]
    for gradients, lr in cases:
        expected = adam_moves(gradients, lr)
        known = {
            "uphill": -expected,
            "start_not_corrected": slipped(gradients, lr, first=torch.inf),
            "counted_from_zero": slipped(gradients, lr, first=0),
            "guard_under_the_root": slipped(gradients, lr, inside=1e-8),
        }
        made = call(answer, gradients=gradients, lr=lr, crashes={"counted_from_zero": "ZeroDivisionError"})
        made.expect(expected, known)
        made.expect_inputs_unchanged()


EXERCISES.add(
    reference=adam_moves,
    without=("Adam.step", "AdamW.step", "adam"),
    verify=_verify_adam_moves,
    section="A step size for each parameter",
    mistakes={
        "uphill": "the sizes are right, but the parameters moved with the gradient, and should move against it.",
        "start_not_corrected": "the steps are too long. `m` and `v` were used as they are, without the bias "
        "correction.",
        "counted_from_zero": "something was divided by zero. What is `1 - 0.9**t` in your first step?",
        "guard_under_the_root": "it is right for ordinary gradients, but tiny ones move too little. Is the "
        "`1e-8` inside the square root, or outside?",
    },
    hints=[
        "Keep three vectors that start at zero, and loop over the rows of `gradients`.",
        "`enumerate(gradients, start=1)` gives `t` and `g`. Use the corrected averages for the step only, and "
        "carry the uncorrected `m` and `v` on to the next.",
    ],
    why="In the first step the corrected averages are `g` and `g**2`, so the ratio in the formula is 1 or "
    "−1. Later, a gradient that keeps changing sign gives a small `m` and so a short step.",
)


def decaying_optimizer(model: nn.Module, lr: float, decay: float) -> torch.optim.Optimizer:
    matrices = [p for p in model.parameters() if p.dim() >= 2]
    others = [p for p in model.parameters() if p.dim() < 2]
    groups = [{"params": matrices, "weight_decay": decay}, {"params": others, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, lr=lr)


def _verify_decaying_optimizer(answer: Any) -> None:
    nested = nn.Sequential(nn.Sequential(nn.Linear(2, 3, bias=False), nn.BatchNorm1d(3)), nn.Linear(3, 1))
    nested.gate, nested.table = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.ones(2, 3, 4))
    for model, lr, decay in [(nn.Linear(3, 2), 0.02, 0.3), (nested, 0.005, 0.1)]:
        made = call(answer, model=model, lr=lr, decay=decay)
        if type(made.result) is torch.optim.Adam:
            made.fail(Mistake("plain_adam"))
        if not isinstance(made.result, torch.optim.AdamW):
            made.fail(Wrong("it gave a value of type `{got}`, not `AdamW`.", got=type(made.result).__name__))
        groups = {parameter: group for group in made.result.param_groups for parameter in group["params"]}
        for name, parameter in made.given["model"].named_parameters():
            if parameter not in groups:
                made.fail(Mistake("left_out", name=name))
            got, wanted = groups[parameter]["weight_decay"], decay if parameter.dim() >= 2 else 0
            if (got, wanted) == (0.01, 0):
                made.fail(Mistake("default_decay", name=name))
            if got != wanted:
                text = later("`{name}`, of shape {shape}, should have a decay of {wanted}, and it has {got}.")
                made.fail(Wrong(text, name=name, shape=tuple(parameter.shape), wanted=wanted, got=got))
            if groups[parameter]["lr"] != lr:
                made.fail(Wrong("`{name}` has a learning rate of {got}.", name=name, got=groups[parameter]["lr"]))


EXERCISES.add(
    reference=decaying_optimizer,
    verify=_verify_decaying_optimizer,
    section="Keeping the weights small",
    mistakes={
        "plain_adam": "this is `Adam`, which scales the decay along with the gradient.",
        "left_out": "the parameter `{name}` is in no group, so it would never be trained.",
        "default_decay": "`{name}` has a decay of 0.01. What does a group get when it sets none?",
    },
    hints=[
        "Sort `model.parameters()` into two lists by `dim()`.",
        "Make a group from each list, and set `weight_decay` in both of them.",
    ],
    why="Going by the number of dimensions also spares batch norm's scale, although that is named `weight`. "
    "The second group has to say 0, because `AdamW` decays by default.",
)
