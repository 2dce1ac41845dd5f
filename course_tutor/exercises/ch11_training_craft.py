"""Chapter 11's exercises."""

import copy
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader

from course_tutor.checking import Exercises, Mistake, Wrong, call, diagnose, matches
from course_utils.language import later

EXERCISES = Exercises("11_training_craft")


def steady_loader(dataset: Any, batch_size: int, seed: int) -> DataLoader:
    generator = torch.Generator().manual_seed(seed)
    return DataLoader(dataset, batch_size, shuffle=True, generator=generator)


def _verify_steady_loader(answer: Any) -> None:
    def two_epochs(global_seed: int, batch_size: int, seed: int) -> list[list[int]]:
        before = torch.manual_seed(global_seed).get_state()
        made = call(answer, dataset=list(range(20)), batch_size=batch_size, seed=seed)
        if not isinstance(made.result, DataLoader):
            made.fail(Wrong("it gave a value of type `{got}`, not `DataLoader`.", got=type(made.result).__name__))
        epochs = [list(made.result) for _ in range(2)]
        if not torch.equal(torch.get_rng_state(), before):
            made.fail(Mistake("global_generator"))
        orders = [torch.cat(batches).tolist() for batches in epochs]
        if len(epochs[0][0]) != batch_size or sorted(orders[0]) != list(range(20)):
            made.fail(Wrong("an epoch should hold every example once, in batches of `batch_size`."))
        if orders[0] == orders[1]:
            made.fail(Mistake("one_order").showing(**{later("both epochs"): orders[0]}))
        return orders

    for batch_size, seed in [(6, 1), (20, 0)]:
        orders = two_epochs(100, batch_size, seed)
        if orders != two_epochs(200, batch_size, seed):
            raise Wrong("two loaders with the same seed gave different orders.")
        if orders == two_epochs(100, batch_size, seed + 1):
            raise Mistake("seed_ignored")


EXERCISES.add(
    reference=steady_loader,
    verify=_verify_steady_loader,
    section="The same run twice",
    mistakes={
        "global_generator": "the global generator was seeded or drawn from, so the loader and the rest of the "
        "program disturb each other.",
        "one_order": "two epochs come in the same order.",
        "seed_ignored": "two different seeds give the same orders.",
    },
    hints=[
        "Which of the lesson's two loaders did not care about the layer's width?",
        "Make a `torch.Generator`, call *its* `manual_seed`, and pass it along with `shuffle=True`.",
    ],
    why="The generator is seeded once and moves on with every epoch, so the orders differ from each other and "
    "repeat from run to run.",
)


def load_training(make_model: Callable[[], nn.Module], saved: dict[str, Any]) -> tuple[nn.Module, Any]:
    model = make_model()
    model.load_state_dict(saved["model"])
    optimizer = torch.optim.AdamW(model.parameters())
    optimizer.load_state_dict(saved["optimizer"])
    return model, optimizer


def _faulty_load_training(make_model: Callable[[], nn.Module], saved: dict[str, Any]) -> tuple[nn.Module, Any]:
    optimizer = torch.optim.AdamW(make_model().parameters())
    optimizer.load_state_dict(saved["optimizer"])
    model = make_model()
    model.load_state_dict(saved["model"])
    return model, optimizer


def _verify_load_training(answer: Any) -> None:
    def make_model() -> nn.Module:
        return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))

    def step(model: nn.Module, optimizer: torch.optim.Optimizer, x: torch.Tensor) -> None:
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    model, x = make_model(), torch.randn(5, 3)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    for _ in range(3):
        step(model, optimizer, 3 * torch.randn(5, 3))
    saved = copy.deepcopy({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    match call(lambda: answer(make_model, saved)).result:
        case (nn.Module() as loaded, torch.optim.Optimizer() as loaded_optimizer):
            if not isinstance(loaded_optimizer, torch.optim.AdamW):
                raise Wrong("the optimizer should be an `AdamW`.")
            if not matches(loaded.state_dict(), model.state_dict()):
                raise Wrong("the model does not hold the saved weights.")
            if {p for group in loaded_optimizer.param_groups for p in group["params"]} != set(loaded.parameters()):
                raise Mistake("another_models_optimizer")
            step(model, optimizer, x)
            step(loaded, loaded_optimizer, x)
            if not matches(loaded.state_dict(), model.state_dict()):
                raise Mistake("optimizer_not_restored")
        case other:
            raise Wrong("it should return the pair `model, optimizer`.").showing(yours=other)


EXERCISES.add(
    reference=load_training,
    starter=_faulty_load_training,
    verify=_verify_load_training,
    section="Stopping and going on",
    mistakes={
        "another_models_optimizer": "the optimizer does not hold the parameters of the model that you return, so "
        "its steps never reach that model.",
        "optimizer_not_restored": "the model now trains, but its next step is not the one that the saved run "
        "would have taken. Does the optimizer get its state back?",
    },
    hints=[
        "How many models does this function make? Whose parameters does the optimizer get?",
        "Make the model first, and build the optimizer on that model's parameters.",
    ],
    why="An optimizer holds the very tensors that it was given. Its state dict has their averages and the "
    "settings, and says nothing about which model they belong to.",
)


def latest_checkpoint(folder: Path) -> Path | None:
    def epoch_of(path: Path) -> int:
        return int(path.stem.removeprefix("epoch_"))

    return max(folder.glob("epoch_*.pt"), key=epoch_of, default=None)


def _verify_latest_checkpoint(answer: Any) -> None:
    cases = [
        (["epoch_1.pt", "epoch_2.pt"], {}),
        (["epoch_8.pt", "epoch_9.pt", "epoch_10.pt"], {"sorted_as_text": "epoch_9.pt"}),
        (["epoch_2.pt", "epoch_3.pt.tmp"], {"draft_taken": "epoch_3.pt.tmp"}),
        (["epoch_120.pt", "epoch_7.pt", "best.pt", "epoch_30.pt"], {}),
        (["best.pt"], {}),
        ([], {}),
    ]
    for names, known in cases:
        with tempfile.TemporaryDirectory(prefix="run_7.") as temporary:
            folder = Path(temporary)
            for age, name in enumerate(names):
                (folder / name).touch()
                os.utime(folder / name, (10**9 + age, 10**9 + age))
            expected = latest_checkpoint(folder)
            crashes = {} if expected else {"none_found": "empty|index out of range"}
            listing: dict[str, Any] = {later("files"): names}
            made = call(lambda _, folder=folder: answer(folder), crashes=crashes, **listing)
            if made.result != expected:
                got = made.result.name if isinstance(made.result, Path) else repr(made.result)
                if expected and got == expected.name:
                    made.fail(Wrong("the name is right, but the path does not lead into `folder`."))
                wrong = diagnose(got, known, Wrong("that is not the `Path` of the latest checkpoint."))
                made.fail(wrong.showing(expected=expected and expected.name, yours=got))


EXERCISES.add(
    reference=latest_checkpoint,
    verify=_verify_latest_checkpoint,
    section="A crash while saving",
    mistakes={
        "sorted_as_text": "it put 9 after 10. Do you compare text, or read only one digit of the number?",
        "draft_taken": "that is an unfinished draft, which may be half a file.",
        "none_found": "this folder has no checkpoint, as at the start of every run.",
    },
    hints=[
        "Choose a pattern that matches only the finished checkpoints. How do you get the number out of a name?",
        "`max` takes a `key=` function, and a `default=` for when there is nothing to compare.",
    ],
    why="The number in the name is what counts. A file's time would mislead you after the folder has been copied.",
)


def accumulate_epoch(model: nn.Module, pieces: list[Any], loss_fn: Any, optimizer: Any, every: int) -> None:
    for start in range(0, len(pieces), every):
        group = pieces[start : start + every]
        examples = sum(len(x) for x, y in group)
        optimizer.zero_grad()
        for x, y in group:
            (loss_fn(model(x), y) * len(x) / examples).backward()
        optimizer.step()


def _verify_accumulate_epoch(answer: Any) -> None:
    def end_of(start: nn.Module, groups: list[Any], loss_fn: Any, share: Callable[..., float], clear: str = "") -> Any:
        model = copy.deepcopy(start)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
        for group in groups:
            for position, (x, y) in enumerate(group):
                if clear == "piece" or (position == 0 and clear != "never"):
                    optimizer.zero_grad()
                (loss_fn(model(x), y) * share(len(x), [len(x) for x, _ in group])).backward()
            optimizer.step()
        return model.state_dict()

    def by_rows(rows: int, sizes: list[int]) -> float:
        return rows / sum(sizes)

    for sizes, every in [([4, 4, 4, 4], 2), ([5, 1, 2, 6], 2), ([3, 3, 3, 3, 3], 3), ([4, 2, 5], 7), ([2, 3], 1)]:
        loss_fn = nn.MSELoss() if every == 2 else nn.BCEWithLogitsLoss()
        start, pieces = nn.Linear(3, 2), [(torch.randn(rows, 3), torch.rand(rows, 2)) for rows in sizes]
        groups = [pieces[i : i + every] for i in range(0, len(pieces), every)]
        known = {
            "not_divided": end_of(start, groups, loss_fn, lambda *_: 1),
            "pieces_weigh_alike": end_of(start, groups, loss_fn, lambda _, sizes: 1 / len(sizes)),
            "step_for_each_piece": end_of(start, [[piece] for piece in pieces], loss_fn, by_rows),
            "last_piece_only": end_of(start, groups, loss_fn, by_rows, clear="piece"),
            "never_cleared": end_of(start, groups, loss_fn, by_rows, clear="never"),
            "tail_dropped": end_of(start, [group for group in groups if len(group) == every], loss_fn, by_rows),
        }
        model = copy.deepcopy(start)
        waiting: list[int] = []  # for each forward pass, the rows whose graph is alive
        alive: list[int] = []

        def watch(_: object, inputs: Any, output: Any, waiting: list[int] = waiting, alive: list[int] = alive) -> None:
            if output.requires_grad:
                alive.append(len(inputs[0]))
                waiting.append(sum(alive))
                output.register_hook(lambda _: alive.clear())

        model.register_forward_hook(watch)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
        made = call(answer, model=model, pieces=pieces, loss_fn=loss_fn, optimizer=optimizer, every=every)
        made.inputs = {later("examples in each piece"): sizes, "every": every}
        if max(waiting, default=0) > max(sizes):
            made.fail(Mistake("pieces_joined"))
        if not matches(end := made.given["model"].state_dict(), end_of(start, groups, loss_fn, by_rows)):
            made.fail(diagnose(end, known, Wrong("the weights do not end where the large batches take them.")))


EXERCISES.add(
    reference=accumulate_epoch,
    verify=_verify_accumulate_epoch,
    section="A large batch in small pieces",
    mistakes={
        "not_divided": "the steps are too large: they follow the sum of the pieces' means, not the mean.",
        "pieces_weigh_alike": "it is right while the pieces are of one size. Here a small piece counts as much as "
        "a large one.",
        "step_for_each_piece": "it steps after every piece, so nothing is accumulated.",
        "last_piece_only": "each step follows only its last piece. When is the gradient cleared?",
        "never_cleared": "the first step is right, but later ones also follow the earlier groups' gradients.",
        "tail_dropped": "the pieces that are left over at the end never lead to a step.",
        "pieces_joined": "several pieces went through the model before any `backward()`. Their graphs would "
        "not fit in memory together.",
    },
    hints=[
        "Cut the list into groups first. What must you know about a group before its first `backward()`?",
        "For each group: count its examples, clear the gradient, call `backward()` on each piece's loss times its "
        "share of the examples, and step.",
    ],
    why="A slice of a list stops at its end, so the leftover pieces are just a shorter group with its own count of "
    "examples. Each `backward()` frees its piece's graph before the next is built, which is what saves the memory.",
)


def clip_gradients(parameters: list[torch.Tensor], limit: float) -> float:
    gradients = [p.grad for p in parameters if p.grad is not None]
    norm = sum(gradient.square().sum().item() for gradient in gradients) ** 0.5
    if norm > limit:
        for gradient in gradients:
            gradient *= limit / norm
    return norm


def _verify_clip_gradients(answer: Any) -> None:
    small = [torch.tensor([3.0, 4.0]), torch.tensor([[-12.0]])]
    cases: list[tuple[list[Any], float]] = [(small, 2.0), (small, 20.0), ([torch.randn(2, 3), None, small[1]], 0.5)]
    for gradients, limit in [*cases, ([torch.zeros(2)], 1.0)]:
        parameters = [torch.ones_like(small[0] if g is None else g, requires_grad=True) for g in gradients]
        for parameter, gradient in zip(parameters, gradients):
            parameter.grad = None if gradient is None else gradient.clone()
        crashes = {"no_gradient": "NoneType"}
        inputs: dict[str, Any] = {later("gradients"): gradients, "limit": limit}
        made = call(lambda _, limit, p=parameters: answer(p, limit), crashes=crashes, **inputs)
        before = [gradient for gradient in gradients if gradient is not None]
        norm = torch.cat([gradient.flatten() for gradient in before]).norm().item()
        made.expect(norm, {"lengths_added": sum(gradient.norm().item() for gradient in before)})
        made.result = [p.grad for p, gradient in zip(parameters, gradients) if gradient is not None]
        known = {
            "each_by_itself": [gradient * (limit / gradient.norm()).clamp(max=1) for gradient in before],
            "each_element": [gradient.clamp(-limit, limit) for gradient in before],
            "unchanged": before,
            "stretched": [gradient * limit / (norm or 1) for gradient in before],
        }
        expected = [gradient * limit / max(norm, limit) for gradient in before]
        if not matches(made.result, expected):
            wrong = diagnose(made.result, known, Wrong("the norm is right, but not the gradients that it leaves."))
            made.fail(wrong.showing(expected=expected, yours=made.result))


EXERCISES.add(
    reference=clip_gradients,
    without=("clip_grad_norm_", "_clip_grads_with_norm_"),
    verify=_verify_clip_gradients,
    section="One wild gradient",
    mistakes={
        "lengths_added": "the tensors' norms were added up. For one long vector, add the squares and then take "
        "the root.",
        "each_by_itself": "each tensor was clipped by itself, which changes the direction of the whole.",
        "each_element": "each element was clamped by itself, which changes the direction of the whole.",
        "unchanged": "the norm is right, but the gradients are as they were. Do you write into them, or make "
        "new tensors?",
        "stretched": "a gradient that was within the limit has been stretched up to it.",
        "no_gradient": "one of these parameters has no gradient, as a frozen one would not.",
    },
    hints=[
        "Go over the gradients twice: once to measure, and once to scale.",
        "The norm is the root of the sum of all their squares. Multiply each by `limit / norm`, in place.",
    ],
    why="One factor for all the gradients keeps the direction, so with plain SGD a clipped step is an ordinary step "
    "at a smaller learning rate.",
)
