"""The README's chart."""

from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from .targets import Results, over_peers, over_pytorch, speedup

BARS = [
    ("Dropout, 2²⁰ elements", "PyTorch", "dropout", "1,048,576", over_pytorch),
    ("Dropout, 2²⁰ elements", "NumPy", "dropout", "1,048,576", speedup("NumPy")),
    ("Sparse blocks, training", "a PyTorch loop", "sparse blocks", "", over_pytorch),
    ("Pooling, training, channels first", "PyTorch", "pooling training", "-first", over_pytorch),
    ("Pooling, training, channels last", "PyTorch", "pooling training", "-last", over_pytorch),
    ("Pooling, inference", "the fastest peer", "pooling inference", "", over_peers),
    ("Whole CNN step, enable()", "PyTorch", "PyTorch models", "CNN", over_pytorch),
    ("Whole Transformer step, enable()", "PyTorch", "PyTorch models", "Transformer", over_pytorch),
]


def draw(results: Results, caption: str, path: Path) -> None:
    bars = []
    for label, peer, group, part, ratio in BARS:
        ratios = [ratio(seconds) for name, seconds in results.get(group, {}).items() if part in name]
        if ratios:
            bars.append((label, peer, geometric_mean(ratios)))
    picture = Figure(figsize=(8, 1.1 + 0.3 * len(bars)), layout="constrained")
    axes = picture.subplots()
    drawn = axes.barh(range(len(bars)), [bar[2] for bar in bars], tick_label=[bar[0] for bar in bars])
    axes.bar_label(drawn, [f"{value:.1f}x {peer}" for _, peer, value in bars], padding=4)
    axes.invert_yaxis()
    axes.margins(x=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title("How many times as fast blockops is (float32)", loc="left")
    axes.set_xlabel(caption, fontsize="small")
    picture.savefig(path, dpi=110)
