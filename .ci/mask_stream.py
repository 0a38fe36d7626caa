"""Writes the mask stream to standard output without end, for dieharder to read."""

import argparse
import itertools
import signal
import sys

import blockops as bo

BITS = 1 << 25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=42)
    seed = parser.parse_args().seed
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    bo.set_num_threads(1)
    for start in itertools.count(0, BITS):
        shard = bo.Shard((start + BITS,), (start,))
        sys.stdout.buffer.write(bo.dropout_mask(BITS, 0.5, seed=seed, shard=shard, packed=True).data)


if __name__ == "__main__":
    main()
