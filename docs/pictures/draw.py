"""Draws the manual's pictures from blockops' own results. It needs matplotlib."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import blockops as bo

BLUE, ORANGE, PALE, GREY = "#1f77b4", "#ffb454", "#e8edf2", "#4a4a4a"
KEY = bo.Key(seed=42, stream=3, step=1000)


def paint(axes: Axes, cells: np.ndarray, top: int = 0, left: int = 0) -> None:
    """`cells` has a colour for each square."""
    for (row, column), colour in np.ndenumerate(cells):
        axes.add_patch(Rectangle((left + column, top + row), 1, 1, facecolor=colour, edgecolor="white"))


def frame(axes: Axes, title: str, rows: int, columns: int, left: int = 0) -> None:
    axes.set(xlim=(left - 0.1, columns + 0.1), ylim=(rows + 0.1, -0.1), aspect="equal")
    axes.set_title(title, family="monospace", size=9)
    axes.set_axis_off()


def paint_windows(axes: Axes, title: str, mean: Callable[[np.ndarray], np.ndarray], size: int = 8) -> None:
    """The means of unit vectors tell which inputs each window reads, and what it divides by."""
    weights = mean(np.eye(size)[None])[0].T
    paint(axes, np.where(weights > 0, BLUE, PALE))
    for row, window in enumerate(weights):
        divisor = round(1 / window.max())
        padding = divisor - np.count_nonzero(window)
        paint(axes, np.full((1, padding), ORANGE), row, -padding if window[0] else size)
        axes.text(size + 1.3, row + 0.5, f"÷ {divisor}", va="center", size=9)
    frame(axes, title, 4, size + 3, left=-2)


def windows() -> Figure:
    three = partial(bo.avg_pool, kernel_size=3)
    means = {
        "kernel_size=3": three,
        "3, ceil_mode=True": partial(three, ceil_mode=True),
        "3, stride=1, dilation=2": partial(three, stride=1, dilation=2),
        "3, stride=2, padding=1": partial(three, stride=2, padding=1),
        '3, stride=2, padding="same"': partial(three, stride=2, padding="same"),
        "adaptive, output_size=3": partial(bo.adaptive_avg_pool, output_size=3),
    }
    picture = Figure(figsize=(8, 2.4), layout="constrained")
    for axes, (title, mean) in zip(picture.subplots(2, 3).flat, means.items(), strict=True):
        paint_windows(axes, title, mean)
    return picture


def masks() -> Figure:
    mask = partial(bo.dropout_mask, p=0.5, seed=KEY)
    box = bo.Shard((4, 6), (2, 1))
    panels = {
        "the whole array": (mask((4, 6)), (0, 0), range(4)),
        "Shard((4, 6), (2, 1))": (mask((2, 3), shard=box), box.origin, []),
        "sample_ids=[3, 0]": (mask((2, 6), sample_ids=[3, 0]), (0, 0), [3, 0]),
        "noise_shape=(1, None)": (mask((4, 6), noise_shape=(1, None)), (0, 0), []),
    }
    picture = Figure(figsize=(8, 1.5), layout="constrained")
    row_of_axes = picture.subplots(1, 4)
    for axes, (title, (kept, origin, ids)) in zip(row_of_axes, panels.items(), strict=True):
        paint(axes, np.where(kept, BLUE, PALE), *origin)
        for row, sample_id in enumerate(ids):
            axes.text(-0.5, row + 0.5, str(sample_id), ha="center", va="center", size=9)
        frame(axes, title, 4, 7, left=-1)
    for axes in row_of_axes[:2]:
        axes.add_patch(Rectangle(box.origin[::-1], 3, 2, fill=False, edgecolor=ORANGE, linewidth=2.5))
    row_of_axes[1].add_patch(Rectangle((0, 0), 6, 4, fill=False, edgecolor=GREY, linestyle=":"))
    return picture


def drop_block() -> Figure:
    size, block, p = 12, 3, 0.25
    places = size - block + 1
    kept = bo.drop_block(np.ones((1, 4, size, size)), p, block, seed=KEY) != 0
    starts = ~bo.dropout_mask((1, 4, places, places), p * size**2 / (block * places) ** 2, seed=KEY)
    picture = Figure(figsize=(8, 2.1), layout="constrained")
    for channel, axes in enumerate(picture.subplots(1, 4)):
        cells = np.where(kept[0, channel], BLUE, PALE)
        cells[:places, :places][starts[0, channel]] = ORANGE
        paint(axes, cells)
        frame(axes, f"channel {channel}", size, size)
    return picture


def labels() -> Figure:
    rng, side, count = np.random.default_rng(3), 96, 10
    centres = rng.random((count, 2, 1, 1)) * side
    cells = ((np.indices((side, side)) - centres) ** 2).sum(axis=1).argmin(axis=0)
    panels = {"labels": cells} | {
        f'8, "{name}"': bo.block_reduce(cells, 8, name) for name in ("mean", "mode")
    }
    picture = Figure(figsize=(8, 3.1), layout="constrained")
    for axes, (title, shown) in zip(picture.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(shown, cmap="tab10", vmin=-0.5, vmax=count - 0.5, interpolation="nearest")
        axes.set_title(title, family="monospace", size=9)
        axes.set_axis_off()
    return picture


if __name__ == "__main__":
    for draw in (windows, masks, drop_block, labels):
        draw().savefig(Path(__file__).with_name(f"{draw.__name__}.png"), dpi=100)
