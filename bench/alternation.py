"""Times NumPy calls that alternate with PyTorch's, in each order of import.

Two teams of OpenMP threads would slow each other here. Run it on a wheel, which bundles a runtime of its own.
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import time
from itertools import pairwise

ORDERS = "blockops,torch", "torch,blockops"
SIZES = 2**16, 2**18, 2**20, 2**22
SECONDS = 0.5


def time_steps(order: str) -> None:
    modules = {name: importlib.import_module(name) for name in order.split(",")}
    bo, torch = modules["blockops"], modules["torch"]
    cells = []
    for size in SIZES:
        tensor, result = torch.ones(size), torch.ones(size)
        x, y = tensor.numpy(), result.numpy()
        marks = [time.perf_counter()]
        while marks[-1] - marks[0] < SECONDS:
            bo.dropout(x, 0.1, seed=0, out=y)
            result.mul_(2)
            marks.append(time.perf_counter())
        # The first fifth warms up. Stalls show in the mean alone.
        steps = [(end - start) * 1e6 for start, end in pairwise(marks[len(marks) // 5 :])]
        cells.append(f"{statistics.mean(steps):,.1f} ({statistics.median(steps):,.1f})")
    print(f"| {order} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.alternation", description=__doc__)
    parser.add_argument("--order", choices=ORDERS, help="time this order alone, in this process")
    if order := parser.parse_args().order:
        return time_steps(order)
    print("A dropout and a multiply of float32 elements: the mean in µs, with the median in brackets\n")
    print(f"| Imports | {' | '.join(f'{size:,}' for size in SIZES)} |")
    print(f"|---|{'--:|' * len(SIZES)}", flush=True)
    # Idle threads must spin, as they do by default.
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    for order in ORDERS:
        subprocess.run([sys.executable, "-m", __spec__.name, "--order", order], env=environment, check=True)


if __name__ == "__main__":
    main()
