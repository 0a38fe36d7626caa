"""The speed targets, worked out from a run's timings."""

from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import NamedTuple

from .timing import FLOOR, JAX, NUMPY, OURS, Seconds

Results = dict[str, dict[str, Seconds]]  # by group, then by case
Ratio = Callable[[Seconds], float]

# The targets for dropout and noise are stated for AVX-512, and are eased by these factors elsewhere.
EASING = {"avx512": 1, "avx2": 2, "portable": 4}
# Where the floor itself falls short of a goal, this share of its speed meets the goal.
ENOUGH_OF_THE_FLOOR = 0.85


def fastest(seconds: Seconds, *prefixes: str) -> float:
    return min(time for name, time in seconds.items() if name.startswith(prefixes))


def speedup(*prefixes: str) -> Ratio:
    return lambda seconds: fastest(seconds, *prefixes) / seconds[OURS]


def cost(prefix: str) -> Ratio:
    return lambda seconds: seconds[OURS] / fastest(seconds, prefix)


def _cost_less_a_microsecond(seconds: Seconds) -> float:
    return (seconds[OURS] - 1e-6) / fastest(seconds, "PyTorch")


def mean_cost(ratios: list[float]) -> float:
    """A mean that must stay low."""
    return geometric_mean(ratios)


PEERS = "PyTorch", "oneDNN", "ONNX Runtime", "XNNPACK", "ncnn"
over_peers, over_pytorch = speedup(*PEERS), speedup("PyTorch")
over_movers = speedup("bottleneck", "numbagg")


class Target(NamedTuple):
    """`summary` of `ratio` over the group's cases whose names hold `part`. A maximum must stay low."""

    group: str
    part: str
    what: str
    ratio: Ratio
    summary: Callable[[list[float]], float]
    goal: float
    shows_floor: bool = False

    @property
    def is_ceiling(self) -> bool:
        return self.summary in (max, mean_cost)


def _targets(easing: int) -> list[Target]:
    mean, copies = geometric_mean, 3.5 if easing == 1 else 4.5
    return [
        Target("dropout", "1,048,576", "speed over NumPy", speedup(NUMPY), min, 12 / easing),
        Target("dropout", "1,048,576", "speed over PyTorch", over_pytorch, min, 35 / easing),
        Target("dropout", "", "least speed over NumPy", speedup(NUMPY), min, 1),
        Target("dropout with out=", "16,777,216", "time over a multiply", cost(FLOOR), max, 1.5 * easing),
        Target("dropout on AVX2", "", "least speed over SSE2, in cache", speedup("SSE2"), min, 1.8),
        Target("16-bit dropout", "", "most time over float32", cost("plain"), max, 1),
        Target("dropout variants", "", "most time over plain dropout", cost("plain"), max, 1.3),
        Target("permuted dropout", "", "most time over plain dropout", cost("plain"), max, 2.5),
        Target("dropout cliffs", "", "most time over the neighbour", cost("neighbour"), max, 4),
        Target("dropout cliffs", "", "least speed over PyTorch", over_pytorch, min, 1),
        Target("dropout_add", "", "speed over the unfused form", speedup("unfused"), min, 1.3),
        Target("Gaussian noise", "", "least speed over NumPy", speedup(NUMPY), min, 8 / easing),
        Target("Gaussian noise", "", "least speed over PyTorch", over_pytorch, min, 4 / easing),
        Target("DropBlock", "", "least speed over PyTorch", over_pytorch, min, 10),
        Target("temporal inference", "", "least speed over PyTorch", over_pytorch, min, 1),
        Target("temporal training", "", "least speed over PyTorch", over_pytorch, min, 4),
        Target("pooling inference", "", "mean speed over the fastest peer", over_peers, mean, 5, True),
        Target("pooling inference", "", "least speed over the fastest peer", over_peers, min, 1, True),
        Target("pooling training", "channels-first", "mean speed over PyTorch", over_pytorch, mean, 18, True),
        Target("pooling training", "channels-last", "mean speed over PyTorch", over_pytorch, mean, 5, True),
        Target("single passes", "", "mean time over a copy", cost("copy"), mean_cost, copies),
        Target("single passes", "", "most time over a copy", cost("copy"), max, 3 * copies),
        Target("pooling cliffs", "", "most time over the neighbour", cost("neighbour"), max, 4),
        Target("pooling cliffs", "", "least speed over PyTorch", over_pytorch, min, 1),
        Target("wide window", "", "most time over a window of 15", cost("window"), max, 3),
        Target("views in place", "", "most time over the dense array", cost("dense"), max, 1.3),
        Target("other views", "", "most time over the dense array", cost("dense"), max, 3),
        Target("halving an image", "", "least speed over OpenCV", speedup("OpenCV"), min, 1),
        Target("dilation", "", "least speed over OpenCV", speedup("OpenCV"), min, 1),
        Target("skip_nan", "", "most time over the plain call", cost("plain"), max, 1.5),
        Target("mode", "2x2x1", "most time over the mean", cost("mean"), max, 1.5),
        Target("mode", "2x2x2", "most time over the mean", cost("mean"), max, 2),
        Target("mode", "", "least speed over tinybrain", speedup("tinybrain"), min, 2),
        Target("median", "", "most time over the mean", cost("mean"), max, 5),
        Target("standard deviation", "float", "most time over the mean", cost("mean"), max, 2.5),
        Target("standard deviation", "uint16", "most time over the mean", cost("mean"), max, 2.5),
        Target("gaps", "nodata", "most time over the mean", cost("mean"), max, 2),
        Target("gaps", "mask", "most time over the mean", cost("mean"), max, 2),
        Target("gaps", "skip_nan", "most time over the mean", cost("mean"), max, 1.5),
        Target("moving windows", "all threads", "least speed over the faster peer", over_movers, min, 2),
        Target("moving windows", "one thread", "least speed over the faster peer", over_movers, min, 1),
        Target("xarray", "", "least speed over xarray", speedup("xarray"), min, 50),
        Target("sequences", "", "least speed over a global pooling", speedup("global"), min, 1),
        Target("sequences", "sum", "least speed over numpy.add.reduceat", speedup(NUMPY), min, 8),
        Target("ten times the data", "", "most time over ten tenths", cost("ten"), max, 1.3),
        Target("100 small calls", "", "most time over x * 2", cost(NUMPY), max, 3),
        Target("100 small steps", "", "most time over x * 2", cost(NUMPY), max, 8),
        Target("sparse blocks", "", "speed over a PyTorch loop", over_pytorch, min, 40),
        Target("packing sparse blocks", "", "time over one pooling", cost("pooling"), max, 1),
        Target("PyTorch models", "Transformer", "speed over stock", over_pytorch, min, 1.5),
        Target("PyTorch models", "CNN", "speed over stock", over_pytorch, min, 1.8),
        Target("PyTorch models", "BERT at length 512", "speed over stock", over_pytorch, min, 1.8),
        Target("batch 1", "", "most time over stock", cost("PyTorch"), max, 1.01),
        Target(
            "adapter forward", "", "most time, less 1 µs, over stock", _cost_less_a_microsecond, max, 1.15
        ),
        Target(
            "adapter training", "", "most time, less 1 µs, over stock", _cost_less_a_microsecond, max, 1.15
        ),
        Target("attention", "", "mean time over stock without dropout", cost("tiled"), mean_cost, 1.25),
        Target("attention", "", "most time over the unfused path", cost("unfused"), max, 1),
        # On Intel's CPUs the goal over PyTorch is 1.3.
        Target("plain attention inference", "", "least speed over PyTorch", over_pytorch, min, 2),
        Target("plain attention inference", "", "least speed over ONNX Runtime", speedup("ONNX"), min, 1),
        Target("plain attention training", "", "least speed over PyTorch", over_pytorch, min, 2),
        Target("plain attention shapes", "", "most time over stock", cost("PyTorch"), max, 1.15),
        Target("pretrained inference", "whisper-tiny in float32", "speed over stock", over_pytorch, min, 1.2),
        Target(
            "pretrained inference", "whisper-tiny in bfloat16", "speed over stock", over_pytorch, min, 1.4
        ),
        Target("compiled models", "Transformer", "speed over Inductor", speedup("Inductor"), min, 2),
        Target("JAX", "max_pool", "least speed over plain JAX", speedup(JAX), min, 20),
        Target("JAX", "avg_pool", "least speed over plain JAX", speedup(JAX), min, 2),
        Target("JAX", "Dropout", "least speed over plain JAX", speedup(JAX), min, 9),
        Target("JAX", "", "least speed over plain JAX", speedup(JAX), min, 1),
        Target("JAX, smaller arrays", "", "least speed over plain JAX", speedup(JAX), min, 1),
        Target("JAX models", "CNN", "speed over plain JAX", speedup(JAX), min, 1.7),
        Target("JAX models", "Transformer", "speed over plain JAX", speedup(JAX), min, 1.5),
        Target("Keras models", "CNN", "speed over Keras", speedup("Keras"), min, 2),
        Target("Keras models", "Transformer", "least speed over Keras", speedup("Keras"), min, 1.4),
    ]


class Outcome(NamedTuple):
    """`of_floor` is our share of the floor's speed: the mean, or that in the worst case."""

    target: Target
    reached: float
    of_floor: float | None

    @property
    def is_met(self) -> bool:
        return (
            self.reached <= self.target.goal if self.target.is_ceiling else self.reached >= self.target.goal
        )

    @property
    def is_met_at_the_floor(self) -> bool:
        if self.of_floor is None or self.target.summary is not geometric_mean:
            return False
        return self.reached / self.of_floor < self.target.goal and self.of_floor >= ENOUGH_OF_THE_FLOOR


def outcomes(results: Results, isa: str) -> Iterator[Outcome]:
    """Of each target that the run has cases for."""
    for target in _targets(EASING[isa]):
        cases = [seconds for name, seconds in results.get(target.group, {}).items() if target.part in name]
        if cases:
            deciding = [min(cases, key=target.ratio)] if target.summary is min else cases
            of_floor = geometric_mean(map(speedup(FLOOR), deciding)) if target.shows_floor else None
            yield Outcome(target, target.summary([target.ratio(seconds) for seconds in cases]), of_floor)
