"""wrong_arguments.py for `blockops.torch.functional`, with tensors among the wrong things."""

import sys

import torch
from wrong_arguments import DATA, check, parameters_of, wrong_things

from blockops.torch import functional

RIGHT = {"kernel_size": 1, "output_size": 1, "block_size": 1, "stddev": 1.0, "p": 0.5, "dropout_p": 0.5}
RIGHT |= {"training": True, "lengths": [3, 1]}


def calls():
    for label in functional.__all__:
        function = getattr(functional, label)
        parameters = parameters_of(function)
        x = torch.ones(2, *[3] * {"2d": 3, "3d": 4}.get(label[-2:], 2))
        right = RIGHT | dict.fromkeys(DATA, x)
        yield label, function, parameters, {name: right[name] for name in parameters if name in right}


def things(rng, name, default):
    size = int(rng.integers(2**36, 2**40))
    own = [
        torch.tensor(0.5).expand(8, 64, 50),
        torch.tensor(1).expand(size),
        torch.tensor(1).expand([2] * 30),
    ]
    # PyTorch takes None for a flag, and itself refuses a mask of a wrong shape.
    common = wrong_things(rng, name, None if isinstance(default, bool) else default)
    return common + own * (name not in (*DATA, "attn_mask"))


if __name__ == "__main__":
    check(calls(), sys.argv[1], things=things)
