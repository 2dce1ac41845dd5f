# %% [markdown]
# # 11 · Training craft
#
# So far every run has taken seconds, and if something went wrong you ran it again. Now imagine
# one that takes three days, on a machine that may be switched off at any moment. You would want
# to repeat it exactly, resume it where it stopped, and watch it while it runs. This chapter
# practises those habits on a small model, where we can check in a moment that each one works.
#
# **After this chapter you can**
#
# - find the sources of randomness in a run, and control them;
# - save and load a model safely, and resume a run as if it had never stopped;
# - train with batches too large for memory, and survive a huge gradient;
# - log a run to TensorBoard, and read the log back.
#
# **You need** seeds from [chapter 00](00_start_here.ipynb), optimizers and schedulers from
# [chapter 06](06_losses_and_optimizers.ipynb), and the loop from [chapter
# 07](07_training_loop.ipynb). **It takes** about 80 minutes to read and run, and 100 more for
# the exercises. After it you are ready to write a training program of your own, in [project
# 3](p3_train_script.ipynb).

# %% [markdown] tags=["start"]
# **▶ Run the set-up cell below first**, even if its code is folded away: click it and press
# **Shift + Enter**. Run it again after every restart.

# %% tags=["setup"]
# ▶ RUN THIS CELL FIRST. It finds the course (on Colab, it installs it).
import importlib.util
import subprocess
import sys
from pathlib import Path

if importlib.util.find_spec("course_tutor") is None:
    if "google.colab" not in sys.modules:
        raise RuntimeError(
            f"This kernel ({sys.executable}) is not the course's. Start the course with "
            "`python run.py`, or choose the kernel in the course's .venv folder."
        )
    repository = ""
    wheels = sorted(Path().glob("torch_course-*-any.whl"), key=lambda p: p.stat().st_mtime)
    if not wheels and not repository:
        raise RuntimeError("Upload torch_course-*.whl in the Files pane, then run this again.")
    source = str(wheels[-1]) if wheels else f"git+{repository}"
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", source]
    pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if pip.returncode:
        raise RuntimeError(f"Installing the course failed:\n{pip.stderr}")
    importlib.invalidate_caches()

from course_tutor import exercise, explain, hint, progress, solution, start_chapter, watch

start_chapter("11_training_craft", lang="en")

# %%
import copy
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter

from course_utils import expect_error, slider
from course_utils.chapters.ch11 import draw_logs, draw_resumed, draw_spike
from course_utils.training import TensorBatches, predict, run_epoch

# %% [markdown]
# This chapter writes several small files, into a folder beside the notebook. A `Path` is
# Python's object for the name of a file or folder, and `folder / "weights.pt"` names a file
# inside this one.

# %%
folder = Path("outputs/11_training_craft")
folder.mkdir(parents=True, exist_ok=True)


# %% [markdown]
# ## The same run twice
#
# You change one thing, train again, and the accuracy goes up. Did your change help, or did the
# second run have luckier initial weights? To find out, you need control of the luck. A run that
# gives the same result whenever you repeat it is **reproducible**.
#
# Random numbers come from a **generator**, and a seed decides which sequence it gives. A
# typical program has more than one generator, since its parts come from different libraries.
#
# **Predict:** after `torch.manual_seed(0)`, which of these four draws repeat?

# %% name="draws"
def draws():
    return {
        "torch.rand": torch.rand(1).item(),
        "random.random": random.random(),
        "np.random.rand": np.random.rand(),
        "np.random.default_rng()": np.random.default_rng().random(),
    }


def show_repeats(set_seed):
    set_seed(0)
    first = draws()
    set_seed(0)
    second = draws()
    for name in first:
        print(f"{name:<24} repeats: {first[name] == second[name]}")


show_repeats(torch.manual_seed)


# %% [markdown]
# Only PyTorch's own. (That one call does cover its generators on every GPU.) Python and NumPy each
# need a call of their own, and this function is what the set-up cell runs for you.

# %% name="seed-everything"
def seed_everything(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


show_repeats(seed_everything)


# %% [markdown]
# Three repeat now. Each of them uses its library's *global* generator, the one that you get
# unless you ask for another. But `default_rng()` makes a new, private generator, which no
# global seed can reach. You have to hand it a seed, as in `default_rng(0)`.
#
# Why would you want a private one? In PyTorch, initialisation, dropout and shuffling all take
# their numbers from the same global sequence, one after another.
#
# **Predict:** two experiments use the same seed, and differ only in the width of a layer. Do they
# see the data in the same order?

# %% name="data-order"
def first_batch(width, generator):
    torch.manual_seed(0)
    nn.Linear(64, width)  # draws its initial weights from the global generator
    loader = DataLoader(range(100), batch_size=6, shuffle=True, generator=generator)
    return next(iter(loader)).tolist()


for width in (32, 33):
    print(f"width {width}, global generator: ", first_batch(width, None))
for width in (32, 33):
    private = torch.Generator().manual_seed(0)
    print(f"width {width}, private generator:", first_batch(width, private))


# %% [markdown]
# Not with the global generator. The extra neuron took 65 more numbers, for its 64 weights and
# its bias, so the shuffle started further along the sequence. You meant to change one thing,
# and changed two. With a `torch.Generator` of its own, the loader gives the same order for both
# widths.
#
# ### Exercise: an order of its own
#
# To compare models fairly, give them the same mini-batches. Write `steady_loader(dataset,
# batch_size, seed)`. It returns a `DataLoader` that shuffles anew in every epoch, and whose
# orders depend on `seed` and on nothing else.
#
# ```python
# one = steady_loader(range(8), batch_size=8, seed=1)
# twin = steady_loader(range(8), batch_size=8, seed=1)
# first_epoch = next(iter(one))
# torch.equal(first_epoch, next(iter(twin)))  # → True
# torch.equal(first_epoch, next(iter(one)))  # → False
# ```
#
# Neither making the loader nor using it may change the global generator.

# %% tags=["exercise"]
def steady_loader(dataset, batch_size, seed):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("steady_loader").check(steady_loader)

# %% [markdown]
# ### The same arithmetic
#
# Seeds are not always enough. A `float32` keeps about seven digits, so each addition is
# rounded, and the order of a sum can change its result. ([Chapter 03](03_dtypes.ipynb) shows
# why.)

# %%
a, b, c = torch.tensor([1e8, -1e8, 1.0])
print("(a + b) + c =", ((a + b) + c).item())
print("a + (b + c) =", (a + (b + c)).item())

# %% [markdown]
# In the second sum, `b + c` should be -99,999,999. That has too many digits and is rounded to
# -100,000,000, so the 1 is lost. A GPU shares a long sum among many threads, and some of its
# routines add up the parts in whatever order they finish. The differences are tiny, but over
# thousands of steps they can grow.
#
# A routine that always gives the same result for the same input is **deterministic**.
# `torch.use_deterministic_algorithms(True)` makes PyTorch choose such routines, which may be
# slower, and raise an error where it has none. Also leave `torch.backends.cudnn.benchmark` off,
# as it is by default. Even then, expect identical results only from the same hardware and
# versions.
#
# One more trap appears if you give a `DataLoader` **workers**, with `num_workers=2` for
# example. These are extra Python processes that prepare batches in the background, and each
# gets a copy of any private generator in your dataset. The chapter's last sections try out both
# the workers and the GPU.
#
# ## A model in a file
#
# From here on we need something to train. Our data is the handwritten digits of E. Alpaydin and
# C. Kaynak again, this time without noise. We train a small network on 600 examples, and
# validate on the rest.

# %%
pixels, labels = load_digits(return_X_y=True)
x, y = torch.tensor(pixels, dtype=torch.float32) / 16, torch.tensor(labels)
x_train, x_valid, y_train, y_valid = train_test_split(x, y, train_size=600, random_state=0)
valid_batches = [(x_valid, y_valid)]  # one batch holds them all
loss_fn = nn.CrossEntropyLoss()


def make_model():
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 10))


# %% [markdown]
# A model in memory is gone when the kernel stops. `torch.save` writes almost any Python object
# to a file, and `torch.load` reads it back. So why not save the model itself?

# %% name="whole-model"
torch.manual_seed(0)
model = make_model()
torch.save(model, folder / "whole.pt")

with expect_error(pickle.UnpicklingError, "Weights only load failed"):
    torch.load(folder / "whole.pt")


# %% [markdown]
# Saving worked, but loading was refused, and the refusal protects you. The file's format,
# Python's **pickle**, is a list of instructions for rebuilding objects, and an instruction can
# be "call this function". So by default `torch.load` rebuilds only tensors and plain data. Here
# is a harmless file that shows what happens if you switch that protection off.

# %% name="surprise"
class Surprise:
    def __reduce__(self):  # tells pickle what to call in order to rebuild this object
        return print, ("This line was printed by loading a file.",)


torch.save(Surprise(), folder / "surprise.pt")
torch.load(folder / "surprise.pt", weights_only=False)

# %% [markdown]
# Loading the file called `print`. It could as well have called a function that deletes your
# files, so use `weights_only=False` only on files that you would trust as programs. A pickled
# model is also fragile: the file names the model's class, and stops loading when you rename or
# move that.
#
# Save the state dict instead, chapter 05's dictionary of parameters and buffers, and keep the
# structure in your code. Loading then has three steps: build a model, read the file, and copy
# its numbers in. `map_location="cpu"` lets a file that was saved on a GPU load on a machine
# without one.

# %% name="state-dict"
torch.save(model.state_dict(), folder / "weights.pt")

loaded = make_model()  # 1. the same layers, with new random weights
state = torch.load(folder / "weights.pt", map_location="cpu")  # 2. a dictionary of tensors
loaded.load_state_dict(state)  # 3. overwrite the random weights

print("training mode:", loaded.training)
print("the same outputs:", torch.equal(predict(loaded, x), predict(model, x)))

# %% [markdown]
# The outputs are the same. But the mode is not in the file, and a new model starts in training
# mode. So call `eval()` before you use it, as chapter 07's `predict` does.
#
# You will often save more than weights, such as a score. Python's own numbers, strings, lists
# and dictionaries all load safely. A NumPy number looks like a Python number, but it is
# refused, so convert it with `float` before you save.

# %%
score = np.mean([0.9, 0.8])
torch.save({"score": score}, folder / "score.pt")
with expect_error(pickle.UnpicklingError, "Weights only load failed"):
    torch.load(folder / "score.pt")

torch.save({"score": float(score)}, folder / "score.pt")
torch.load(folder / "score.pt").keys()


# %% [markdown]
# ## Stopping and going on
#
# The weights are enough to *use* a model. To go on *training* it, you need everything that the
# next step depends on. A file with all of that is a **checkpoint**.
#
# Here is a run with dropout, AdamW, a schedule and a shuffled loader. The class only keeps its
# parts together. `train_until(10)` trains until ten epochs are finished, however many were
# finished before.

# %% name="run"
class Run:
    def __init__(self, seed=0):
        torch.manual_seed(seed)
        self.model = make_model()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=0.02)
        self.scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, T_max=10)
        self.order = torch.Generator().manual_seed(seed)
        dataset = TensorDataset(x_train, y_train)
        self.loader = DataLoader(dataset, batch_size=64, shuffle=True, generator=self.order)
        self.losses = []  # the validation loss of each finished epoch

    def train_until(self, epoch):
        while len(self.losses) < epoch:
            run_epoch(self.model, self.loader, loss_fn, self.optimizer)
            self.scheduler.step()
            self.losses.append(run_epoch(self.model, valid_batches, loss_fn)["loss"])


# %% [markdown]
# Six things in it change as it trains. Each has a **state**, the values that it holds now.
#
# | Part | What it remembers |
# |---|---|
# | the model | its parameters and buffers |
# | the optimizer | the current learning rate, and Adam's two running averages for each parameter |
# | the scheduler | how far along its curve it is |
# | the loader's generator | its place in its sequence, which decides the next shuffle |
# | the global generator | its place, which decides the neurons that dropout drops next |
# | the list of losses | the results so far, and so how many epochs are finished |
#
# Optimizers and schedulers have state dicts, as models do, and a generator's state is a tensor.
# A checkpoint is one dictionary of all these. To resume, build everything afresh, and then give
# each part its state back.

# %% name="checkpoint"
def checkpoint_of(run):
    return {
        "model": run.model.state_dict(),
        "optimizer": run.optimizer.state_dict(),
        "scheduler": run.scheduler.state_dict(),
        "data order": run.order.get_state(),
        "random state": torch.get_rng_state(),  # dropout draws from the global generator
        "losses": run.losses,
    }


def resume(checkpoint):
    run = Run(seed=123)  # another seed: nothing may depend on it
    run.model.load_state_dict(checkpoint["model"])
    run.optimizer.load_state_dict(checkpoint["optimizer"])
    run.scheduler.load_state_dict(checkpoint["scheduler"])
    run.order.set_state(checkpoint["data order"])
    torch.set_rng_state(checkpoint["random state"])
    run.losses = checkpoint["losses"]
    return run


# %% [markdown]
# To test this, one run does ten epochs unbroken. Another stops after four, is saved, and is
# resumed from the file. We demand that they end **bit-identical**: not just close, but equal in
# every weight.

# %% name="resumed"
def same_weights(model, other):
    theirs = other.state_dict()
    return all(torch.equal(ours, theirs[name]) for name, ours in model.state_dict().items())


unbroken = Run()
unbroken.train_until(10)

stopped = Run()
stopped.train_until(4)
torch.save(checkpoint_of(stopped), folder / "epoch_4.pt")

resumed = resume(torch.load(folder / "epoch_4.pt"))
resumed.train_until(10)
print("the same weights:", same_weights(resumed.model, unbroken.model))
print("the same losses: ", resumed.losses == unbroken.losses)

# %% [markdown]
# The interruption has left no trace. Adam's averages should agree too.
# `torch.testing.assert_close` compares two tensors, or two dictionaries of them, and raises an
# error if they differ by more than a tolerance. Here we set both of its tolerances to zero, and
# it finds nothing to complain of.

# %%
torch.testing.assert_close(
    resumed.optimizer.state_dict()["state"],
    unbroken.optimizer.state_dict()["state"],
    rtol=0,
    atol=0,
)

# %% [markdown]
# Now we forget one part at a time, by putting the state of a brand-new run in its place. Along
# the way we note the learning rate for epoch 6, which in the unbroken run has fallen from 0.02
# to 0.01.
#
# **Predict:** which parts of the checkpoint could we do without?

# %% name="forgetful"
resumed_losses = {"resumed with everything": resumed.losses}
for part in ("optimizer", "scheduler", "data order", "random state"):
    checkpoint = torch.load(folder / "epoch_4.pt")
    checkpoint[part] = checkpoint_of(Run(seed=123))[part]  # as if it had not been saved
    forgetful = resume(checkpoint)
    forgetful.train_until(5)
    next_lr = forgetful.optimizer.param_groups[0]["lr"]
    forgetful.train_until(10)

    same = same_weights(forgetful.model, unbroken.model)
    print(f"without the {part:<13} learning rate: {next_lr:.4f}   identical: {same}")
    resumed_losses[f"without the {part}"] = forgetful.losses

# %% alt="Validation loss over ten epochs. The fully resumed run lies exactly on the unbroken one. The runs that lack one part leave it after epoch 4." name="resumed-curves"
draw_resumed(unbroken.losses, resumed_losses, stop=4)


# %% [markdown]
# None: all four runs end with other weights. Losing the data order or the random state changes
# only the luck, so that run is about as good, but you cannot reproduce it. Losing one of the
# other two changes the training itself. Without its state, the optimizer forgets its averages
# and goes back to the first learning rate. Without its state, the scheduler starts its curve
# again, and so lowers the learning rate too slowly.
#
# Those two runs go on at higher learning rates, which here happens to help. But neither is the
# run that you planned, and its curve alone would not tell you. So test your own resuming code
# as we did, against a short unbroken run.
#
# If your loop draws from other generators, save their states too, such as `random.getstate()`,
# or on a GPU `torch.cuda.get_rng_state_all()`. And save between epochs, since a `DataLoader`
# cannot save its place within one.
#
# ### Exercise: find the bug
#
# `load_training(make_model, saved)` should return a new model from `make_model()` and its
# `AdamW` optimizer, restored from the state dicts `saved["model"]` and `saved["optimizer"]`,
# and ready to go on training.
#
# ```python
# def tiny():
#     return nn.Linear(1, 1)
#
# old = tiny()
# adamw = torch.optim.AdamW(old.parameters(), lr=0.5)
# saved = {"model": old.state_dict(), "optimizer": adamw.state_dict()}
# new, new_optimizer = load_training(tiny, saved)
# torch.equal(new.weight, old.weight)  # → True
# new(torch.ones(1)).sum().backward()
# new_optimizer.step()
# torch.equal(new.weight, old.weight)  # → False
# ```
#
# This version raises no error, and loads the right weights. But the last line gives `True`: the
# step has changed nothing. Mend it.

# %% tags=["exercise"]
def load_training(make_model, saved):
    optimizer = torch.optim.AdamW(make_model().parameters())
    optimizer.load_state_dict(saved["optimizer"])
    model = make_model()
    model.load_state_dict(saved["model"])
    return model, optimizer


# %% tags=["check"]
exercise("load_training").check(load_training)


# %% [markdown]
# ## A crash while saving
#
# Writing a large checkpoint takes a while, so sooner or later a run dies in the middle of it.
# We stage that, with an object that raises an error when its turn comes to be written.
#
# **Predict:** the file holds a good checkpoint when the second save begins. What does it hold afterwards?

# %% name="power-cut"
class PowerCut:
    def __reduce__(self):
        raise OSError("the power went off")


good = torch.load(folder / "epoch_4.pt")
doomed = {**good, "trouble": PowerCut()}  # the same entries, and one more

torch.save(good, folder / "unsafe.pt")
with expect_error(OSError, "power"):
    torch.save(doomed, folder / "unsafe.pt")
with expect_error((RuntimeError, OSError, EOFError)):
    torch.load(folder / "unsafe.pt")


# %% [markdown]
# Nothing that can be loaded. Opening a file for writing empties it, so the old checkpoint was
# gone before the new one existed. The cure is to write a draft under another name, and rename
# it when it is complete. Renaming within one folder is **atomic**: it happens entirely or not
# at all. So whenever the crash comes, the real name belongs to a whole checkpoint, the old or
# the new.
#
# One more precaution is for real power cuts. Python and the operating system both hold written
# bytes in memory for a while, so we ask each to pass them on before we rename.

# %% name="save-safely"
def save_safely(state, path):
    draft = path.with_name(path.name + ".tmp")  # safe.pt gives safe.pt.tmp
    with draft.open("wb") as file:  # write bytes
        torch.save(state, file)
        file.flush()  # from Python to the operating system
        os.fsync(file.fileno())  # and from there to the disk
    draft.replace(path)  # rename, over the old file


save_safely(good, folder / "safe.pt")
with expect_error(OSError, "power"):
    save_safely(doomed, folder / "safe.pt")

survivor = resume(torch.load(folder / "safe.pt"))
print("the checkpoint is still that of epoch", len(survivor.losses))
survivor.train_until(10)
assert same_weights(survivor.model, unbroken.model)

# %% [markdown]
# This time the crash spoiled only the draft. In a long run, save after every epoch, and keep
# two files. The *last* checkpoint is for resuming. The *best* weights, by validation loss, are
# for using. Because the losses are in the checkpoint, a resumed run knows which one it has to
# beat.

# %% name="last-and-best"
long_run = Run()
for epoch in range(1, 11):
    long_run.train_until(epoch)
    if long_run.losses[-1] == min(long_run.losses):
        save_safely(long_run.model.state_dict(), folder / "best.pt")
    save_safely(checkpoint_of(long_run), folder / "last.pt")

best = make_model()
best.load_state_dict(torch.load(folder / "best.pt"))
best_loss = run_epoch(best, valid_batches, loss_fn)["loss"]
print("best.pt has the lowest loss:", best_loss == min(long_run.losses))


# %% [markdown]
# ### Exercise: where to resume
#
# Some runs keep a checkpoint for each epoch, named `epoch_1.pt`, `epoch_2.pt` and so on, and
# must find the newest when they restart. Write `latest_checkpoint(folder)`, which takes a
# `Path` and returns the `Path` of the one with the highest number.
#
# ```python
# import tempfile
#
# with tempfile.TemporaryDirectory() as temporary:
#     for name in ("epoch_9.pt", "epoch_10.pt", "epoch_11.pt.tmp", "best.pt"):
#         Path(temporary, name).touch()  # makes an empty file
#     latest = latest_checkpoint(Path(temporary))
# latest.name  # → "epoch_10.pt"
# ```
#
# Ignore `best.pt` and unfinished drafts, and return `None` if there is no checkpoint.
# `folder.glob("*.pt")` lists the files that match a pattern, in which `*` stands for any text.
# A path's `stem` is its name without the last suffix.

# %% tags=["exercise"]
def latest_checkpoint(folder):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("latest_checkpoint").check(latest_checkpoint)


# %% [markdown]
# ## A large batch in small pieces
#
# Suppose that you want batches of 100 examples, and only 32 fit in memory. Chapter 04 showed
# that gradients add up, so you can call `backward()` on each piece, and step once at the end.
# This use of **gradient accumulation** saves memory, because each `backward()` frees its
# piece's computation graph before the next is built.
#
# Each piece's loss is a mean, so before adding we must multiply it by its *share* of the whole.
# To see whether the shares are right, we compare the result with the gradient of all 100
# examples at once. `gradient_of` joins a model's gradients into one long vector. The length of
# a vector is its **norm**, the square root of the sum of its squares: for `[6, 8]` it is 10.

# %%
def gradient_of(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def gradient_error(model, shares):
    x_large, y_large = x_train[:100], y_train[:100]
    model.zero_grad()
    loss_fn(model(x_large), y_large).backward()
    whole = gradient_of(model)

    model.zero_grad()
    for x_piece, y_piece, share in zip(x_large.split(32), y_large.split(32), shares):
        loss = share * loss_fn(model(x_piece), y_piece)
        loss.backward()  # adds to the gradients of the earlier pieces
    summed = gradient_of(model)

    return ((summed - whole).norm() / whole.norm()).item()


# %% [markdown]
# **Predict:** our pieces have 32, 32, 32 and 4 examples. A common recipe gives each of four
# pieces a share of a quarter. Does that give the large batch's gradient?

# %% name="shares"
torch.manual_seed(0)
untrained = make_model().eval()  # dropout off, so that both ways see the same function

quarters = [0.25, 0.25, 0.25, 0.25]
by_size = [0.32, 0.32, 0.32, 0.04]
print(f"each piece a quarter:   off by {gradient_error(untrained, quarters):.0%}")
print(f"each piece by its size: off by {gradient_error(untrained, by_size):.0%}")
assert gradient_error(untrained, by_size) < 1e-5

# %% [markdown]
# No. It is chapter 07's mean of means again. In the large batch, every example counts for
# 1/100. With quarters, the last four examples share a quarter between them, so each counts for
# 1/16, over six times too much. Give each piece its size divided by 100, and you get the large
# batch's gradient, apart from rounding.
#
# That works when the loss is a plain mean over the examples, and each example's output depends
# on that example alone. Batch norm breaks the second condition. It standardises each piece by
# that piece's own mean and variance, so even the right shares give another gradient.

# %% name="batch-norm-pieces"
torch.manual_seed(0)
normed = nn.Sequential(nn.Linear(64, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 10))
print(f"with batch norm: off by {gradient_error(normed, by_size):.0%}")


# %% [markdown]
# For a whole epoch, cut the data into large batches first, and each of those into pieces. Clear
# the gradients before each large batch, and step after it. Our 600 examples make batches of
# 256, 256 and 88. We run one epoch with each batch in a single piece, and one with pieces of
# 32.

# %% name="epoch-in-pieces"
def epoch_in_pieces(piece_size):
    model = copy.deepcopy(untrained)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for x_large, y_large in TensorBatches(x_train, y_train, 256):
        optimizer.zero_grad()  # once for each large batch
        for x_piece, y_piece in TensorBatches(x_large, y_large, piece_size):
            share = len(x_piece) / len(x_large)
            loss = share * loss_fn(model(x_piece), y_piece)
            loss.backward()
        optimizer.step()  # once for each large batch
    return model.state_dict()


torch.testing.assert_close(epoch_in_pieces(32), epoch_in_pieces(256))
print("an epoch in pieces ends where an epoch of large batches does")


# %% [markdown]
# ### Exercise: when the pieces come to you
#
# This one is harder. Often a loader hands you the small pieces, and you have to group them.
# Write `accumulate_epoch(model, pieces, loss_fn, optimizer, every)`. `pieces` is a list of `(x,
# y)` pairs of any sizes. Take one step for each `every` pieces in turn, and one more for any
# that are left over. Each step must have the same result as a step on its pieces joined
# together.
#
# ```python
# line = nn.Linear(1, 1, bias=False)
# nn.init.zeros_(line.weight)
# sgd = torch.optim.SGD(line.parameters(), lr=0.5)
# three = (torch.ones(3, 1), torch.zeros(3, 1))  # three targets of 0
# one = (torch.ones(1, 1), torch.tensor([[8.0]]))  # one target of 8
# accumulate_epoch(line, [three, one], nn.MSELoss(), sgd, every=2)
# line.weight  # → [[2.0]]
# ```
#
# This step lands on 2, the mean of the four targets. Equal shares would give 4. Do not join the
# pieces: call `backward()` on each before the model sees the next. `loss_fn` returns a mean.
# You need not return anything.

# %% tags=["exercise"]
def accumulate_epoch(model, pieces, loss_fn, optimizer, every):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("accumulate_epoch").check(accumulate_epoch)

# %% [markdown]
# ## One wild gradient
#
# Days into a run, one broken example can give a gradient hundreds of times the usual size. With
# plain SGD the step is then hundreds of times too long, and can undo much of the work.
#
# **Gradient clipping** guards against that. It takes all the gradients as one long vector. If
# its norm is above a limit, it multiplies every element by the limit divided by the norm. The
# gradient `[6, 8]` has the norm 10, so with a limit of 2 both elements are multiplied by 2/10.

# %% name="clipping"
weight = torch.zeros(2, requires_grad=True)
weight.grad = torch.tensor([6.0, 8.0])

norm_before = nn.utils.clip_grad_norm_([weight], max_norm=2.0)
print("the norm was", norm_before.item(), "and the gradient is now", weight.grad)


# %% [markdown]
# The gradient keeps its direction, and its norm is now 2. `clip_grad_norm_` changes the
# gradients in place, and returns the norm that it found. In a loop, it goes between
# `backward()` and `step()`.
#
# At step 60 of this run, one batch arrives with pixels 100 times too large and the wrong
# labels. We first run it with an infinite limit, which measures the norms and clips nothing.
#
# **Predict:** 39 good steps follow the bad one. Are they enough to repair the damage?

# %% name="bumpy-run"
def bumpy_run(limit):
    torch.manual_seed(0)
    model = make_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    norms, losses = [], []
    for step in range(100):
        chosen = torch.randint(len(x_train), (64,))
        x_batch, y_batch = x_train[chosen], y_train[chosen]
        if step == 60:
            x_batch, y_batch = 100 * x_batch, y_batch.flip(0)
        model.train()
        loss = loss_fn(model(x_batch), y_batch)
        optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), max_norm=limit)  # the new line
        optimizer.step()
        norms.append(norm.item())
        losses.append(run_epoch(model, valid_batches, loss_fn)["loss"])
    return norms, losses


free_norms, free_losses = bumpy_run(limit=torch.inf)


# %% alt="Left: the gradient norm is mostly below 1, with one spike of over a hundred at step 60. Right: without clipping the validation loss leaps at that step and stays high. With a limit of 2 it hardly notices." name="spike"
def try_limit(limit=2.0):
    _, clipped_losses = bumpy_run(limit)
    draw_spike(free_norms, limit, free_losses, clipped_losses)
    assert limit != 2.0 or clipped_losses[-1] < free_losses[-1] / 2


try_limit()

# %% [markdown]
# They are not: without clipping, the run ends worse than it was before step 60. With a limit of
# 2, the bad step is shortened to a few times an ordinary one, and the run soon recovers.
# Clipping cannot mend a gradient that holds `nan`, though. For that you have to find the cause,
# as [chapter 12](12_debugging.ipynb) does.
#
# To choose a limit, look at the norms in a healthy run and go a little above them. Try one that
# is far too high, and one that clips every step.

# %% tags=["slider"]
slider(try_limit, limit=[0.05, 0.3, 2.0, 10.0, 50.0])


# %% [markdown]
# ### Exercise: clip it yourself
#
# To see that there is no more to it, write `clip_gradients(parameters, limit)` for a list of
# tensors, without `clip_grad_norm_`. If the norm of all their gradients together, as one vector, is above `limit`, scale
# them so that it equals `limit`. Otherwise leave them alone. Return the norm from before, as a
# Python `float`.
#
# ```python
# p, q = torch.zeros(1, requires_grad=True), torch.zeros(1, requires_grad=True)
# p.grad, q.grad = torch.tensor([6.0]), torch.tensor([8.0])
# clip_gradients([p, q], limit=5.0)  # → 10.0
# p.grad, q.grad  # → ([3.0], [4.0])
# ```
#
# A frozen parameter's `grad` is `None`, so skip those. At least one parameter has a gradient.

# %% tags=["exercise"]
def clip_gradients(parameters, limit):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("clip_gradients").check(clip_gradients)

# %% [markdown]
# ## Watching a run
#
# A list of losses is no use while a three-day run is still going, and it is lost if the run
# crashes. So write each value to a file as it arrives, which is called **logging**.
# **TensorBoard** is a program that draws curves in your browser from such files, as they grow.
# A `SummaryWriter` writes them. Give each run a folder of its own, and each value a name and a
# step, which is its place on the horizontal axis.
#
# We log the two losses and a histogram of one layer's weights, for two learning rates.

# %% name="logging"
logs = Path("outputs/11_training_craft/logs")
for old_log in logs.glob("lr_*/events.out.tfevents.*"):
    old_log.unlink()  # or a second run of this cell would draw over the first


def logged_run(lr):
    torch.manual_seed(0)
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr)
    train_batches = TensorBatches(x_train, y_train, 64, shuffle=True)
    with SummaryWriter(logs / f"lr_{lr}") as writer:
        for epoch in range(1, 21):
            train_loss = run_epoch(model, train_batches, loss_fn, optimizer)["loss"]
            valid_loss = run_epoch(model, valid_batches, loss_fn)["loss"]
            writer.add_scalar("loss/training", train_loss, epoch)
            writer.add_scalar("loss/validation", valid_loss, epoch)
            writer.add_histogram("first layer", model[0].weight, epoch)
    return model


slow_model = logged_run(lr=0.002)
fast_model = logged_run(lr=0.02)

# %% [markdown]
# To see them, open a terminal, a window for typing commands. In JupyterLab that is *File → New
# → Terminal*. Run this in the course's folder, and open the address that it prints. Ctrl+C
# stops it. On Windows the program is `.venv\Scripts\tensorboard`.
#
# ```text
# .venv/bin/tensorboard --logdir my_work/outputs/11_training_craft/logs
# ```
#
# On Colab, run `%load_ext tensorboard` in a new cell, and then `%tensorboard --logdir outputs`.
#
# You can also read the files back in Python, with an `EventAccumulator`. It gives a list of
# points, each with a `step` and a `value`. Let us check that the log holds what we meant it to.

# %%
slow_log = EventAccumulator(str(logs / "lr_0.002"))
fast_log = EventAccumulator(str(logs / "lr_0.02"), size_guidance={"histograms": 0})  # keep all
slow_log.Reload()  # reads the files
fast_log.Reload()

curves = {0.002: slow_log.Scalars("loss/validation"), 0.02: fast_log.Scalars("loss/validation")}
last_point = curves[0.02][-1]
final_loss = run_epoch(fast_model, valid_batches, loss_fn)["loss"]
print("the last step:", last_point.step)
print("its value is the model's loss:", abs(last_point.value - final_loss) < 1e-6)

# %% alt="Left: the validation loss of both runs, read from the log. With the larger learning rate it falls much faster. Right: the first layer's weights at epochs 1 and 20 of that run. They spread out." name="logs"
histograms = fast_log.Histograms("first layer")
draw_logs(curves, histograms)

first_largest = histograms[0].histogram_value.max
assert histograms[-1].histogram_value.max == fast_model[0].weight.max() > first_largest

# %% [markdown]
# This figure is drawn from the files alone. The histograms are those of the faster run, whose
# weights spread out as the layer learns. If a histogram never changes, check whether that layer
# gets a gradient. If it widens faster and faster, suspect a learning rate that is too large.
#
# ## Recap
#
# | You want | You do |
# |---|---|
# | the same run twice | seed Python, NumPy and PyTorch; give the loader a `Generator` |
# | the same result on a GPU | `use_deterministic_algorithms(True)`, and cuDNN's `benchmark` off |
# | a model in a file | save its `state_dict()`; load with `map_location` |
# | to resume exactly | save the model, optimizer, scheduler, generators and epoch |
# | to survive a crash while saving | write a draft, then rename it |
# | a larger batch than fits | add up gradients, weighting each piece by its size |
# | to survive a huge gradient | `clip_grad_norm_` between `backward()` and `step()` |
# | to watch a long run | `SummaryWriter`, with a folder for each run |
#
# ## Quiz
#
# **1.** Your AdamW checkpoint is about three times the size of the weights alone. Why?
#
# <details><summary>Answer</summary>
#
# Adam keeps two running averages for every parameter.
#
# </details>
#
# **2.** To resume, why not just call `torch.manual_seed` with the run's original seed?
#
# <details><summary>Answer</summary>
#
# That rewinds the generator to the start of the run, and you need it where the run stopped.
#
# </details>
#
# **3.** The gradient is `[3, 4]` and the limit is 1. What is it after clipping?
#
# <details><summary>Answer</summary>
#
# `[0.6, 0.8]`. Its norm was 5, and every element is divided by the same number. Clamping each
# element would give `[1, 1]`, which points in another direction.
#
# </details>
#
# **4.** You accumulate over four pieces, and also clip. How often do you clip?
#
# <details><summary>Answer</summary>
#
# Once, after the last `backward()`. Clipping after each piece would shrink the early pieces again
# and again.
#
# </details>
#
# This cell puts the four answers to the test. It prints nothing if they hold.

# %%
for parameter, averages in unbroken.optimizer.state.items():
    assert averages["exp_avg"].shape == averages["exp_avg_sq"].shape == parameter.shape

rewound = resume(torch.load(folder / "epoch_4.pt"))
torch.manual_seed(0)
rewound.train_until(10)
assert not same_weights(rewound.model, unbroken.model)

w = torch.zeros(2, requires_grad=True)
w.grad = torch.tensor([3.0, 4.0])
assert nn.utils.clip_grad_norm_([w], max_norm=1.0) == 5
assert torch.allclose(w.grad, torch.tensor([0.6, 0.8]))

w.grad += torch.tensor([-3.0, -4.0])  # a second piece, which should cancel the first
assert w.grad.norm() > 3

# %% [markdown]
# ## Going deeper: randomness in workers
#
# With `num_workers=2`, a `DataLoader` prepares its batches in two workers. Each is a separate
# **process**: a running Python with its own variables. PyTorch seeds the global generators
# differently in each. But each worker gets a *copy* of the dataset, and so of any private
# generator inside it. The loader's `worker_init_fn` is a function that runs in each worker as
# it starts, and is the place to reseed that.
#
# On Windows and macOS, and everywhere from Python 3.14, a worker must import the dataset's
# class from a file. So we write this experiment to `workers.py`, and run that with a second
# Python.
#
# **Predict:** without `worker_init_fn`, what do four random examples look like?

# %%
script = """
import numpy as np, torch

class Noise(torch.utils.data.Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)
    def __len__(self):
        return 4
    def __getitem__(self, index):
        return int(self.rng.integers(1000))

def reseed(worker_id):
    worker = torch.utils.data.get_worker_info()
    worker.dataset.rng = np.random.default_rng(worker.seed)

if __name__ == "__main__":  # on Windows and macOS, each worker imports this file
    for init in (None, reseed):
        torch.manual_seed(0)
        loader = torch.utils.data.DataLoader(Noise(), num_workers=2, worker_init_fn=init)
        print("reseeded:" if init else "copied:  ", [int(value) for value in loader])
"""
(folder / "workers.py").write_text(script, encoding="utf-8")
command = [sys.executable, folder / "workers.py"]
print(subprocess.run(command, capture_output=True, text=True, check=True).stdout, end="")

# %% [markdown]
# They come in identical pairs. The two workers take turns, and both copies of the generator
# give the same sequence. If this were random noise for pictures, the two workers would add the
# same noise. Once each copy has a seed of its own, all four differ.
#
# ## Going deeper: runs on a GPU
#
# NVIDIA's library cuDNN runs convolutions, the layers for pictures of [chapter
# 10](10_convolutions.ipynb). It has two switches of its own, which you can set for good as
# attributes of `torch.backends.cudnn`. `deterministic` restricts it to deterministic routines.
# `benchmark` lets it time several and keep the fastest, which may be another one tomorrow. That
# is why you leave it off.

# %% tags=["gpu", "nbval-ignore-output"]
if torch.cuda.is_available():
    gradients = []
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
        for _ in range(2):
            torch.manual_seed(0)
            layer = nn.Conv2d(1, 8, 3).to("cuda")
            layer(torch.rand(600, 1, 8, 8).to("cuda")).square().mean().backward()
            gradients.append(layer.weight.grad)
    assert torch.equal(*gradients)
    print("The two gradients are identical.")
else:
    print("Skipped: this cell needs a GPU.")

# %% [markdown]
# Two more things can be seen without a GPU. `torch.empty` makes a tensor without setting its
# numbers, so they are whatever that memory held before. In deterministic mode they are `nan`,
# so that you notice if you read them. And `map_location` really does choose the device: here it
# sends the weights to `meta`, a pretend device that keeps shapes and no numbers.

# %%
torch.use_deterministic_algorithms(True)
print("empty:", torch.empty(3))
torch.use_deterministic_algorithms(False)

elsewhere = torch.load(folder / "weights.pt", map_location="meta")
print("loaded onto:", elsewhere["0.bias"].device)

# %% [markdown]
# ## In older code
#
# - Before PyTorch 2.6, `torch.load` had its protection off by default. So older programs save
#   and load whole models, and now fail with the error that you saw. If you trust such a file,
#   load it once with `weights_only=False`, and save its state dict.
# - Accumulation is often written as `if (i + 1) % 4 == 0: optimizer.step()`, where `i` counts
#   the pieces from 0. With ten pieces, that steps after the fourth and the eighth. The last two
#   are either thrown away or mixed into the next epoch's first step.
#
# ## Further reading
#
# - [Reproducibility](https://docs.pytorch.org/docs/stable/notes/randomness.html), in PyTorch's
#   notes, goes through the sources of randomness.
# - [Saving and loading
#   models](https://docs.pytorch.org/tutorials/beginner/saving_loading_models.html) has more
#   cases, such as moving between devices.
# - [`torch.utils.tensorboard`](https://docs.pytorch.org/docs/stable/tensorboard.html) shows how
#   to log pictures, text and more.

# %% [markdown] tags=["next"]
# **Project:** long runs are started from a terminal, not from a notebook. In [project
# 3](p3_train_script.ipynb) you write the files.
#
# **Next:** your runs are now safe and repeatable. [Chapter 12](12_debugging.ipynb) is for the
# day when one of them goes wrong all the same.
#
# **On the route “On to your own tables”**, go on with [16 Your own
# data](16_your_own_data.ipynb).

# %%
progress("11")
