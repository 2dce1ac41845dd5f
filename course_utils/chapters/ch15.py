"""Chapter 15's plumbing: a fresh Python process, and the figures."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import torch

from course_utils.notices import WARNINGS, hide_known_notices, without_known_notices

__all__ = [
    "draw_confidence",
    "draw_program",
    "draw_scans",
    "draw_staircase",
    "draw_steps",
    "draw_versions",
    "hide_known_notices",
    "run_in_new_process",
]


def run_in_new_process(code: str, folder: Path, timeout: float = 100) -> None:
    """Run Python code in a new process whose working directory is `folder`, and print what it prints.

    If it fails, raise a RuntimeError with the last line of its error. The whole traceback is in the error's notes.
    """
    command = [sys.executable, "-X", "utf8", *(f"-Wignore:{start}" for start in WARNINGS), "-c", code]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"The other process was stopped after {timeout:g} seconds.") from None
    print(done.stdout, end="")
    stderr = without_known_notices(done.stderr)
    if done.returncode:
        last_line = stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        error = RuntimeError(f"The other process failed with {last_line}")
        error.add_note(stderr)
        raise error
    if stderr:
        print(stderr, end="", file=sys.stderr)


def draw_steps(steps: Sequence[tuple[str, str]]) -> None:
    """Draw (name, note) pairs as a chain of boxes, in rows of four that wind back and forth."""
    rows = (len(steps) + 3) // 4
    _, ax = plt.subplots(figsize=(9, 1.05 * rows))
    ax.set(xlim=(-0.5, 3.5), ylim=(rows - 0.5, -0.5))
    ax.axis("off")
    places = [(3 - i % 4 if i // 4 % 2 else i % 4, i // 4) for i in range(len(steps))]
    for (name, note), (x, y) in zip(steps, places):
        ax.add_patch(plt.Rectangle((x - 0.41, y - 0.32), 0.82, 0.64, facecolor="#E3F1FA", edgecolor="C0"))
        ax.text(x, y - 0.12, name, ha="center", va="center", weight="bold")
        ax.text(x, y + 0.15, note, ha="center", va="center", size=10)
    for (x, y), (next_x, next_y) in pairwise(places):
        dx, dy = 0.41 * (next_x - x), 0.32 * (next_y - y)
        ax.annotate("", (next_x - dx, next_y - dy), (x + dx, y + dy), arrowprops={"arrowstyle": "->"})


def draw_program(program: torch.export.ExportedProgram) -> None:
    """An exported program's input and operations, each with its result's dtype and shape. Dynamic sizes are "batch"."""
    steps = []
    for node in program.graph.nodes:
        if node.name in program.graph_signature.user_inputs or (node.op == "call_function" and node.users):
            result = node.meta["val"]  # the stand-in for this step's result
            dtype = str(result.dtype).removeprefix("torch.")
            sizes = [str(size) if isinstance(size, int) else "batch" for size in result.shape]
            steps.append((node.name, f"{dtype} ({', '.join(sizes)})"))
    draw_steps(steps)


def draw_scans(scans: torch.Tensor, labels: torch.Tensor) -> None:
    """The first eight scans, which are bytes."""
    _, axes = plt.subplots(1, 8, figsize=(8, 1.4), subplot_kw={"xticks": [], "yticks": []})
    for ax, scan, label in zip(axes, scans, labels):
        ax.imshow(scan, cmap="gray_r", vmin=0, vmax=255)
        ax.set_title(f"label {label}")


def draw_confidence(confidences: Mapping[str, torch.Tensor], accuracies: Mapping[str, float]) -> None:
    """A histogram of the confidence for each way of feeding the model, under its accuracy."""
    _, axes = plt.subplots(1, len(confidences), figsize=(9, 2.9), sharey=True)
    for ax, (name, confidence) in zip(axes, confidences.items()):
        ax.hist(confidence.numpy(), bins=20, range=(0, 1))
        ax.set(title=f"{name}: {accuracies[name]:.0%} right", xlabel="confidence", xticks=[0, 0.5, 1])
    axes[0].set_ylabel("scans")


def draw_staircase(row: torch.Tensor, rounded: torch.Tensor, bits: int, accuracy: float, error: float) -> None:
    """A row of weights in rising order, and what quantization made of them."""
    order = row.argsort()
    _, ax = plt.subplots(figsize=(6.8, 3.2))
    ax.step(range(len(row)), rounded.detach()[order], where="mid", color="C1", label="code × scale")
    ax.plot(row[order], ".", color="C0", label="weight")
    ax.set(xlabel="the weights of one row, in rising order", ylabel="value")
    ax.set_title(f"{bits} bits in every layer: {accuracy:.0%} right, largest error {error:.3f}")
    ax.legend()


def draw_versions(table: pd.DataFrame) -> None:
    """File sizes as bars from zero. Latencies, as multiples of the first row's, are dots: a log axis has no zero."""
    colors = ["C2" if "int8" in name else "C1" if "float16" in name else "C0" for name in table.index]
    _, (sizes, *times) = plt.subplots(1, 3, figsize=(9.5, 3.3), sharey=True)
    sizes.barh(table.index, table["file, kB"], color=colors)
    sizes.set(xlabel="file, kB")
    sizes.invert_yaxis()
    latencies = table[["ms for 1", "ms for 360"]]
    ratios = latencies / latencies.iloc[0]
    limits = ratios.to_numpy().min() / 3, ratios.to_numpy().max() * 3
    for ax, column, title in zip(times, ratios, ["one scan", "360 scans"]):
        ax.axvline(1, color="black", linestyle="--", linewidth=1)
        ax.scatter(ratios[column], table.index, color=colors, s=60, zorder=3)
        for place, ratio in enumerate(ratios[column]):
            shift, side = ((7, 0), "left") if ratio >= 1 else ((-7, 0), "right")  # away from the line
            ax.annotate(f"{ratio:.1f}", (ratio, place), shift, textcoords="offset points", ha=side, va="center", size=9)
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set(title=title, xlabel="latency ÷ the eager model's", xlim=limits)
