"""Cases that need the pretend GPU. It cannot be uninstalled, so test_pretend_gpu.py runs them in one other process."""

import copy

import pytest
import torch
from torch import nn

from course_tutor import catalog, exercise
from course_tutor.checking.devices import cpu_for_gpu
from course_utils import pick_device
from course_utils.runtime import keep_random_state
from tools import NOTEBOOKS
from tools.build import pairs
from tools.trials import pretend_gpu


@pytest.fixture(autouse=True)
def gpu():
    return pretend_gpu.install("mps")


def cell(source, **names):
    names = {"__name__": "__main__", "torch": torch, "nn": nn, **names}
    exec(compile(source, "<cell>", "exec"), names)
    return names


@pytest.mark.parametrize("kind", pretend_gpu.KINDS)
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x + torch.ones(2)", "same device"),
        ("torch.cat([x, torch.ones(2)])", "same device"),
        ("nn.Linear(2, 1)(x)", "same device"),
        ("nn.GRU(2, 1).to(x.device)(torch.ones(1, 2))", "same device"),
        ("torch.ones(2)[x.long()]", "same device"),
        ("torch.tensor(0.0).add_(x.sum())", "same device"),
        ("with torch.inference_mode(): x @ torch.ones(2)", "same device"),
        ("x.numpy()", "to numpy"),
        ("import numpy; numpy.asarray(x)", "to numpy"),
        ("torch.randn(2, device=x.device, generator=torch.Generator())", "generator"),
        ("nn.utils.rnn.pack_padded_sequence(x[None], x[:1].long())", "CPU int64"),
    ],
)
def test_it_refuses_what_a_gpu_refuses(kind, source, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        cell(source, x=torch.ones(2, device=pretend_gpu.install(kind)))


@pytest.mark.parametrize("source", ["x.double()", "torch.ones(2).double().to(x.device)", "x.sum(dtype=torch.float64)"])
def test_only_apples_refuses_float64(source):
    assert cell(f"y = {source}", x=torch.ones(2, device=pretend_gpu.install("cuda")))["y"].dtype == torch.float64
    with pytest.raises(TypeError, match="float64"):
        cell(source, x=torch.ones(2, device=pretend_gpu.install("mps")))


def test_it_allows_cpu_scalars_indices_and_copies(gpu):
    x = torch.arange(6.0, device=gpu).view(2, 3) * torch.tensor(2.0)
    x[0] = torch.ones(3)
    x.t_()
    assert x[torch.tensor([2, 0])].tolist() == [[1, 10], [1, 6]]
    assert (x.shape, x.device, x.cpu().device.type) == ((3, 2), gpu, "cpu")


@pytest.mark.parametrize("layer", [nn.Linear, nn.GRU, nn.LSTM])
def test_training_gives_the_cpus_weights(gpu, layer):
    on_cpu, x = layer(3, 2), torch.randn(4, 3)
    on_gpu = copy.deepcopy(on_cpu)
    for model, device in ((on_cpu, "cpu"), (on_gpu, gpu)):
        optimizer = torch.optim.Adam(model.parameters(), lr=0.1)  # before the move, which keeps the parameters
        model.to(device)(x.to(device))[0].sum().backward()
        optimizer.step()
    torch.testing.assert_close(copy.deepcopy(on_gpu).cpu().state_dict(), on_cpu.state_dict())


def test_dropout_draws_from_a_stream_of_its_own(gpu):
    def dropped(device):
        return nn.functional.dropout(torch.ones(64, device=device)).tolist()

    torch.manual_seed(0)
    state, first = torch.get_rng_state(), dropped(gpu)
    assert torch.equal(state, torch.get_rng_state())
    assert dropped(gpu) != first != dropped("cpu")
    torch.manual_seed(0)
    with keep_random_state():
        torch.manual_seed(1)
    assert dropped(gpu) == first


@pytest.mark.parametrize("removed", ["x.to(device)", "y.to(device)"])
def test_it_catches_a_move_that_was_removed_from_the_lessons_loop(gpu, removed):
    cells = pairs.code_cells(pairs.read_source(NOTEBOOKS / "07_training_loop.py"))
    source = "\n".join(each.source for each in cells if "export" in pairs.tags(each))
    arguments = nn.Linear(3, 1).to(gpu), [(torch.ones(4, 3), torch.ones(4, 1))], nn.MSELoss()
    assert cell(source)["run_epoch"](*arguments)["loss"] > 0
    with pytest.raises(RuntimeError, match="same device"):
        cell(source.replace(removed, removed[0]))["run_epoch"](*arguments)


STEP = """
def train_step(model, x, y, loss_fn, optimizer{more}):
    {move}
    loss = loss_fn(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()
"""
BATCH = "x, y = x.to(device), y.to(device)"


@pytest.mark.parametrize("form", [torch.device, str])
@pytest.mark.parametrize(
    "source",
    [
        STEP.format(more="", move=BATCH),
        STEP.format(more="", move=f"model.to(device); {BATCH}"),
        STEP.format(more="", move="x = x + torch.zeros(x.shape, device=device)"),
        STEP.format(more=", device=device", move=BATCH),
        STEP.format(more=", *, device=device", move=BATCH),
        "def moved(x): return x.to(device)" + STEP.format(more="", move="x, y = moved(x), moved(y)"),
        "moved = (lambda device: lambda x: x.to(device))(device)" + STEP.format(more="", move="x = moved(x)"),
    ],
)
def test_an_answer_may_use_the_notebooks_device(gpu, form, source):
    notebook = cell(source, device=form(gpu))
    result = exercise("train_step").judge(notebook["train_step"])
    assert result, result
    assert notebook["device"] == form(gpu)
    model = nn.Linear(1, 1).to(gpu)  # and afterwards the answer works on the GPU again
    x, y = torch.ones(2, 1, 1, device=gpu)
    assert notebook["train_step"](model, x, y, nn.MSELoss(), torch.optim.SGD(model.parameters())) > 0


@pytest.mark.parametrize("form", [torch.device, str])
@pytest.mark.parametrize(
    ("settings", "where"),
    [
        ("config = {'device': device}", "config['device']"),
        ("import types; config = types.SimpleNamespace(device=device)", "config.device"),
        ("import argparse; config = argparse.Namespace(device=device)", "config.device"),
        ("class config: device = device", "config.device"),
        ("class Config: device = device\nconfig = Config()", "config.device"),
        (
            "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass C: device: object\nconfig = C(device)",
            "config.device",
        ),
    ],
)
def test_an_answer_may_take_the_device_from_the_notebooks_settings(gpu, form, settings, where):
    notebook = cell(settings + STEP.format(more="", move=BATCH.replace("device", where)), device=form(gpu))
    result = exercise("train_step").judge(notebook["train_step"])
    assert result, result
    assert eval(where, notebook) == form(gpu)


def test_a_class_and_its_bases_may_hold_the_device(gpu):
    source = """
class Base(nn.Module):
    device = device
    def where(self, other=device): return {self.device.type, other.type, device.type}
class Answer(Base): pass
"""
    answer = cell(source, device=gpu)["Answer"]
    with cpu_for_gpu(answer):
        assert answer().where() == {"cpu"}
    assert answer().where() == {gpu.type}


def test_a_wrong_answer_is_told_the_same_as_on_the_cpu(gpu):
    source = STEP.format(more="", move=BATCH).replace("optimizer.zero_grad()", "")
    on_gpu, on_cpu = (
        exercise("train_step").judge(cell(source, device=device)["train_step"]) for device in (gpu, torch.device("cpu"))
    )
    assert on_gpu.status == "failed"
    assert on_gpu == on_cpu


def test_the_notebooks_device_does_not_stand_in_for_an_inputs(gpu):
    [item] = [each for each in catalog.chapter_exercises("03") if "readings.device" in each.solution_source()]
    answer = cell(item.solution_source().replace("readings.device", "device"), device=gpu)[item.name]
    assert item.judge(answer).status == "failed"


def test_pick_device_takes_a_gpu_that_works(gpu, capsys):
    assert pick_device(use_gpu=True).type == gpu.type
    assert not capsys.readouterr().out


@pytest.mark.parametrize(("stem", "name"), [("00_start_here", "x_wave"), ("03_dtypes", "temperatures")])
def test_the_gpu_cells_survive_a_gpu_that_cannot_allocate(monkeypatch, capsys, stem, name):
    monkeypatch.setattr(pretend_gpu.backend, "has_memory", False)
    cells = pairs.code_cells(pairs.read_source(NOTEBOOKS / f"{stem}.py"))
    [source] = [each.source for each in cells if "gpu" in pairs.tags(each)]
    cell(source, pick_device=pick_device, **{name: torch.ones(2)})
    assert "does not work: using the CPU. torch said: MPS backend out of memory" in capsys.readouterr().out
    assert exercise("train_step").judge(exercise("train_step").reference)
