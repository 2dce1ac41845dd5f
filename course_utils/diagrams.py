"""Tensors drawn as boxes of numbers."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from course_utils.plots import COLORS


def draw_tensor(x: torch.Tensor, title: str = "", *, colors: Any = "blue", ax: Axes | None = None) -> Axes:
    """Draw a tensor of up to two dimensions as a grid of its values.

    `colors` is a name from `COLORS`, or a nested list of names that broadcasts to the grid. "" leaves a box faint.
    """
    if x.dim() > 2:
        raise ValueError(f"draw_tensor draws up to two dimensions, and this tensor has shape {tuple(x.shape)}.")
    grid = torch.atleast_2d(x.detach())
    rows, columns = grid.shape
    ax = ax or plt.subplots(figsize=(0.6 * columns + 0.5, 0.6 * rows + 0.5))[1]
    for (row, column), name in np.ndenumerate(np.broadcast_to(colors, (rows, columns))):
        fill = to_rgba(COLORS[name], 0.35) if name else "white"
        ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, facecolor=fill, edgecolor=COLORS["grey"]))
        value = grid[row, column].item()
        label = f"{value:.3g}" if isinstance(value, float) else str(value)
        ax.text(column, row, label, ha="center", va="center", color="black" if name else COLORS["grey"])
    ax.set(xlim=(-0.55, columns - 0.45), ylim=(rows - 0.45, -0.55), aspect="equal", title=title)
    ax.axis("off")
    return ax


def draw_storage(x: torch.Tensor) -> None:
    """Draw a small tensor of one or two dimensions above its storage, each row in the colour of the slots it reads."""
    slots = x.untyped_storage().nbytes() // x.element_size()
    if x.dim() not in (1, 2) or slots > 24:
        raise ValueError("draw_storage draws tensors of one or two dimensions whose storage has at most 24 slots.")
    positions = torch.atleast_2d(torch.arange(slots).as_strided(x.shape, x.stride(), x.storage_offset()))
    row_colors = [list(COLORS)[row % len(COLORS)] for row in range(len(positions))]
    slot_colors = [""] * slots
    for color, row in zip(row_colors, positions.tolist()):
        for position in row:
            slot_colors[position] = color
    size = (max(0.55 * slots, 5), 0.5 * len(positions) + 1.6)
    _, (top, bottom) = plt.subplots(2, figsize=size, height_ratios=[len(positions), 1.5])
    title = f"shape {tuple(x.shape)}, stride {x.stride()}, offset {x.storage_offset()}"
    draw_tensor(x, title, colors=[[color] for color in row_colors], ax=top)
    draw_tensor(x.as_strided((slots,), (1,), 0), "storage, with slot numbers", colors=slot_colors, ax=bottom)
    for position in range(slots):
        bottom.text(position, 0.6, str(position), ha="center", va="top", fontsize=9, color=COLORS["grey"])
    bottom.set_ylim(1.0, -0.55)
