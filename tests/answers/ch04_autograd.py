import torch

from tests.answers import equivalent, right, wrong


@right("nudged_gradient")
def _(f, point, h):
    return torch.stack([(f(point + nudge) - f(point - nudge)) / 2 / h for nudge in h * torch.eye(len(point))])


@right("nudged_gradient")
def _(loss, at, step):
    slopes = []
    for i in range(len(at)):
        at[i] += step
        above = loss(at).item()
        at[i] -= 2 * step
        slopes.append((above - loss(at).item()) / (2 * step))
        at[i] += step
    return torch.tensor(slopes, dtype=at.dtype)


@wrong("nudged_gradient", "one_way")
def _(f, point, h):
    return torch.stack([(f(point + nudge) - f(point)) / h for nudge in h * torch.eye(len(point))])


@wrong("nudged_gradient", "half_the_distance")
def _(f, point, h):
    return torch.stack([(f(point + nudge) - f(point - nudge)) / h for nudge in h * torch.eye(len(point))])


@wrong("nudged_gradient", "all_at_once")
def _(f, point, h):
    return (f(point + h) - f(point - h)) / (2 * h)


@wrong("nudged_gradient", "nudge_left_in")
def _(f, point, h):
    gradient = torch.zeros_like(point)
    for i in range(len(point)):
        point[i] += h
        above = f(point)
        point[i] -= 2 * h
        gradient[i] = (above - f(point)) / (2 * h)
    return gradient


@wrong("nudged_gradient")
def _(f, point, h):
    moved, gradient = point.clone(), torch.zeros_like(point)
    for i in range(len(point)):
        moved[i] += h
        above = f(moved)
        moved[i] -= 2 * h
        gradient[i] = (above - f(moved)) / (2 * h)
    return gradient


@wrong("nudged_gradient")
def _(f, point, h):
    return torch.tensor([(f(point + nudge) - f(point - nudge)).item() / (2 * h) for nudge in h * torch.eye(len(point))])


@wrong("nudged_gradient")
def _(f, point, h):
    return torch.func.grad(f)(point)


@right("curve_slopes")
def _(f, points):
    slopes = []
    for point in points:
        leaf = point.clone().requires_grad_()
        f(leaf).backward()
        slopes.append(leaf.grad)
    return torch.stack(slopes)


@right("curve_slopes")
def _(f, points):
    leaf = points.detach().requires_grad_()
    return torch.autograd.grad(f(leaf), leaf, torch.ones_like(leaf))[0]


@wrong("curve_slopes", "many_outputs")
def _(f, points):
    leaf = points.clone().requires_grad_()
    f(leaf).backward()
    return leaf.grad


@wrong("curve_slopes", "not_tracked")
def _(f, points):
    leaf = points.clone()
    total = f(leaf).sum()
    leaf.requires_grad_()
    total.backward()
    return leaf.grad


@wrong("curve_slopes", "averaged")
def _(f, points):
    leaf = points.clone().requires_grad_()
    f(leaf).mean().backward()
    return leaf.grad


@wrong("curve_slopes", "marked_points")
def _(f, points):
    f(points.requires_grad_()).sum().backward()
    return points.grad


@wrong("curve_slopes")
def _(f, points):
    return ((f(points.double() + 1e-6) - f(points.double() - 1e-6)) / 2e-6).to(points.dtype)


@right("separate_gradients")
def _(losses, w):
    return [torch.autograd.grad(loss_of(w), w)[0] for loss_of in losses]


@right("separate_gradients")
def _(functions, leaf):
    rows = torch.empty(len(functions), *leaf.shape, dtype=leaf.dtype)
    for i, function in enumerate(functions):
        if leaf.grad is not None:
            leaf.grad.zero_()
        function(leaf).backward()
        rows[i] = leaf.grad
    return list(rows)


@wrong("separate_gradients", "added_up")
def _(losses, w):
    gradients = []
    for loss_of in losses:
        loss_of(w).backward()
        gradients.append(w.grad.clone())
    return gradients


@wrong("separate_gradients", "old_gradient")
def _(losses, w):
    gradients = []
    for loss_of in losses:
        loss_of(w).backward()
        gradients.append(w.grad)
        w.grad = None
    return gradients


@wrong("separate_gradients", "one_tensor")
def _(losses, w):
    gradients = []
    for loss_of in losses:
        if w.grad is not None:
            w.grad.zero_()
        loss_of(w).backward()
        gradients.append(w.grad)
    return gradients


@wrong("separate_gradients", "nothing_to_clear")
def _(losses, w):
    gradients = []
    for loss_of in losses:
        w.grad.zero_()
        loss_of(w).backward()
        gradients.append(w.grad.clone())
    return gradients


@right("run_descent")
def _(loss_of, parameters, lr, steps):
    for _ in range(steps):
        for parameter, gradient in zip(parameters, torch.autograd.grad(loss_of(*parameters), parameters)):
            parameter.detach().sub_(gradient, alpha=lr)
    return parameters


@right("run_descent")
def _(f, leaves, rate, count):
    for _ in range(count):
        for leaf in leaves:
            leaf.grad = None
        f(*leaves).backward()
        with torch.no_grad():
            for leaf in leaves:
                leaf.copy_(leaf - rate * leaf.grad)


@wrong("run_descent", "rebound")
def _(loss_of, parameters, lr, steps):
    for _ in range(steps):
        loss_of(*parameters).backward()
        for i, parameter in enumerate(parameters):
            parameters[i] = (parameter - lr * parameter.grad).detach().requires_grad_()


@wrong("run_descent", "not_cleared")
def _(loss_of, parameters, lr, steps):
    for _ in range(steps):
        loss_of(*parameters).backward()
        for parameter in parameters:
            parameter.detach().sub_(lr * parameter.grad)


@wrong("run_descent", "uphill")
def _(loss_of, parameters, lr, steps):
    for _ in range(steps):
        loss_of(*parameters).backward()
        for parameter in parameters:
            parameter.detach().add_(lr * parameter.grad)
            parameter.grad = None


@wrong("run_descent", "update_recorded")
def _(loss_of, parameters, lr, steps):
    for _ in range(steps):
        loss_of(*parameters).backward()
        for parameter in parameters:
            parameter -= lr * parameter.grad
            parameter.grad = None


@wrong("run_descent")
def _(loss_of, parameters, lr, steps):
    for _ in range(steps):
        loss_of(*parameters).backward()
        for parameter in parameters:
            parameter.detach().sub_(lr * parameter.grad)
        parameter.grad = None


@wrong("run_descent")
def _(loss_of, parameters, lr, steps):
    for _ in range(steps):
        loss_of(*parameters).backward()
        for parameter in parameters:
            parameter.requires_grad_(False).sub_(lr * parameter.grad)
            parameter.grad = None


@right("round_with_slope")
def _(x):
    return x.round() + x - x.detach()


@right("round_with_slope")
def _(values):
    rounded = values.clone()
    with torch.no_grad():
        rounded.round_()
    return rounded


@wrong("round_with_slope", "flat")
def _(x):
    return x + (x.round() - x)


@wrong("round_with_slope", "not_tracked")
def _(x):
    return x.round().detach()


@wrong("round_with_slope", "not_rounded")
def _(x):
    return x + (x.round() - x.round()).detach()


@wrong("round_with_slope")
def _(x):
    return x * (x.round() / x).detach()


@wrong("round_with_slope")
def _(x):
    x.detach().round_()
    return x


@wrong("round_with_slope")
def _(x):
    return x + ((x + 0.5).floor() - x).detach()


@right("exp_shares")
def _(scores):
    return scores.softmax(0)


@right("exp_shares")
def _(scores):
    shares = scores.exp().clone()
    shares /= shares.sum()
    return shares


@wrong("exp_shares", "overwritten")
def _(scores):
    shares = scores.exp()
    with torch.no_grad():
        shares /= shares.sum()
    return shares


@wrong("exp_shares", "total_off_the_record")
def _(scores):
    return scores.exp() / scores.exp().sum().item()


@wrong("exp_shares", "total_off_the_record")
def _(scores):
    shares = scores.exp()
    shares.data /= shares.data.sum()
    return shares


@wrong("exp_shares", "not_tracked")
def _(scores):
    shares = scores.exp().detach()
    shares /= shares.sum()
    return shares


def hypotenuse(gradients, length=torch.hypot):
    """A Function whose `backward` returns `gradients(incoming, a, b, c)`."""

    class Answer(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return length(a, b)

        @staticmethod
        def backward(ctx, incoming):
            return gradients(incoming, *ctx.saved_tensors, length(*ctx.saved_tensors))

    return Answer


def ratio(side, c):
    return torch.where(c > 0, side / c, 0)


right("Hypotenuse")(hypotenuse(lambda g, a, b, c: (g * ratio(a, c), g * ratio(b, c))))


@right("Hypotenuse")
class _(torch.autograd.Function):
    @staticmethod
    def forward(east, north):
        return (east * east + north * north) ** 0.5

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.slopes = [(side / output).nan_to_num() for side in inputs]

    @staticmethod
    def backward(ctx, incoming):
        return tuple(incoming * slope if needed else None for slope, needed in zip(ctx.slopes, ctx.needs_input_grad))


wrong("Hypotenuse", "chain_rule")(hypotenuse(lambda g, a, b, c: (ratio(a, c), ratio(b, c))))
wrong("Hypotenuse", "swapped")(hypotenuse(lambda g, a, b, c: (g * ratio(b, c), g * ratio(a, c))))
wrong("Hypotenuse", "nan_at_zero")(hypotenuse(lambda g, a, b, c: (g * a / c, g * b / c)))
wrong("Hypotenuse", "nan_at_zero")(hypotenuse(lambda g, a, b, c: (g * a / c * (c > 0), g * b / c * (c > 0))))
wrong("Hypotenuse", "one_gradient")(hypotenuse(lambda g, a, b, c: g * ratio(a + b, c)))
wrong("Hypotenuse", "tiny_sides")(hypotenuse(lambda g, a, b, c: (g * a / (c + 1e-8), g * b / (c + 1e-8))))
wrong("Hypotenuse", "tiny_sides")(
    hypotenuse(lambda g, a, b, c: (g * a / c, g * b / c), lambda a, b: (a**2 + b**2 + 1e-12).sqrt())
)
wrong("Hypotenuse")(hypotenuse(lambda g, a, b, c: (g * ratio(a, c).abs(), g * ratio(b, c).abs())))
wrong("Hypotenuse")(hypotenuse(lambda g, a, b, c: (g * a / c, g * b / c) if c.all() else (0 * a, 0 * b)))
wrong("Hypotenuse")(torch.hypot)


@wrong("Hypotenuse", "not_tracked")
class _(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        c = torch.hypot(a, b)
        ctx.mark_non_differentiable(c)
        return c


@wrong("Hypotenuse")
class RemembersOnlyTheLastCall(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        c = torch.hypot(a, b)
        RemembersOnlyTheLastCall.slopes = ratio(a, c), ratio(b, c)
        return c

    @staticmethod
    def backward(ctx, incoming):
        return tuple(incoming * slope for slope in RemembersOnlyTheLastCall.slopes)


equivalent(
    "Hypotenuse",
    "divisor = torch.where(c == 0, 1, c) -> divisor = torch.where(c == 0, 2, c)",
    "there it only divides zeros",
)
equivalent("Hypotenuse", "@staticmethod -> def forward(ctx, a, b):", "autograd looks it up on the class")
equivalent("Hypotenuse", "@staticmethod -> def backward(ctx, incoming):", "autograd looks it up on the class")


@wrong("curve_slopes", "gave_none")
def _(f, points):
    return f(points.clone().requires_grad_()).sum().backward()


@wrong("separate_gradients", "gave_none")
def _(losses, w):
    return [loss_of(w).backward() for loss_of in losses]


@wrong("run_descent", "sliced_a_scalar")
def _(loss_of, parameters, lr, steps):
    loss_of(*parameters).backward()
    with torch.no_grad():
        for parameter in parameters:
            parameter[:] = parameter - lr * parameter.grad


@wrong("Hypotenuse", "saved_tensor_overwritten")
class _(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        c = torch.hypot(a, b)
        ctx.save_for_backward(a, b, c)
        return c

    @staticmethod
    def backward(ctx, incoming):
        a, b, c = ctx.saved_tensors
        c[c == 0] = 1
        return incoming * a / c, incoming * b / c
