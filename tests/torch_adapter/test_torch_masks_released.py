"""An eager run after `torch.manual_seed` gets the masks that it got with d9aced6, and leaves the generator
where that release left it."""

import functools

import numpy as np
import pytest
import released
import torch
from torch.nn import functional as stock

import blockops.torch as bt
from blockops.torch import functional as ours

FILE = "torch_masks.json"
P = 0.3
# A run makes one call with each of these leading axes.
BATCHES = (3, 7), (2, 19), (3, 7)


def dropping(function, rank=2, threshold=0, **keywords):
    """Of ones, a kept element is positive and a dropped one is not, in alpha dropout too."""

    def kept(batch, prepare):
        x = prepare(torch.ones(*batch, *(2, 3, 2)[:rank]))
        return function(x, **keywords) > threshold

    return kept


def attending(attend, query_axes=slice(None), key_heads=None, **keywords):
    """With equal scores and the identity as values, the result is the weights after dropout."""

    def kept(batch, prepare):
        leading = batch[0], key_heads or batch[1]
        query = torch.zeros(*batch, 3, 5)[query_axes]
        key, value = torch.zeros(*leading, 5, 5), torch.eye(5).repeat(*leading, 1, 1)
        return attend(*map(prepare, (query, key, value)), dropout_p=P, **keywords) > 0

    return kept


def calls_of(functions):
    """The calls that PyTorch's `functional` and ours both have."""
    ranks = {"dropout": 2, "dropout1d": 1, "dropout2d": 2, "dropout3d": 3}
    ranks |= {"alpha_dropout": 2, "feature_alpha_dropout": 2}
    attend = functions.scaled_dot_product_attention
    return {
        **{
            name + ", in place" * inplace: dropping(
                getattr(functions, name), rank, p=P, training=True, inplace=inplace
            )
            for name, rank in ranks.items()
            for inplace in (False, True)
        },
        "dropout1d, unbatched": dropping(functions.dropout1d, 0, p=P),
        "dropout at p 0": dropping(functions.dropout, p=0.0),
        "dropout at p 1": dropping(functions.dropout, p=1.0),
        "dropout in evaluation": dropping(functions.dropout, p=P, training=False),
        "attention": attending(attend),
        "attention, causal": attending(attend, is_causal=True),
        "attention, masked": attending(attend, attn_mask=torch.tensor([True, False, True, True, True])),
        "attention, grouped": attending(attend, key_heads=1, enable_gqa=True),
        "attention, broadcast query": attending(attend, query_axes=0),
    }


def under_vmap(randomness):
    return dropping(torch.vmap(functools.partial(stock.dropout, p=P), randomness=randomness))


ENABLED = calls_of(stock) | {
    "native_dropout": dropping(lambda x: torch.native_dropout(x, P, True)[0]),
    "native_dropout's mask": dropping(lambda x: torch.native_dropout(x, P, None)[1]),
    "vmap, same": under_vmap("same"),
    "vmap, different": under_vmap("different"),
}
EXPLICIT = calls_of(ours) | {
    # These keep everything, so the sign of each draw stands for the mask.
    "gaussian_dropout": dropping(ours.gaussian_dropout, threshold=1, p=P),
    "gaussian_noise": dropping(ours.gaussian_noise, threshold=1, stddev=0.7),
    "drop_block": dropping(ours.drop_block, p=P, block_size=(1, 2)),
}
RUNS = {
    **{f"enable(): {name}": (bt.enable, call) for name, call in ENABLED.items()},
    **{f"explicit: {name}": (bt.disable, call) for name, call in EXPLICIT.items()},
}
# None of these changes a mask.
INPUTS = {
    "plain": lambda x: x,
    "with a gradient": lambda x: x.requires_grad_().clone(),
    "float64": lambda x: x.double(),
    "transposed memory": lambda x: x.mT.contiguous().mT,
}


def run(name, prepare):
    """Each call's kept elements as packed bits, and then the generator's next number."""
    switch, call = RUNS[name]
    torch.manual_seed(7)
    with switch():
        masks = [np.packbits(call(batch, prepare).numpy()).tobytes().hex() for batch in BATCHES]
    return {"kept": masks, "next": torch.randint(2**62, ()).item()}


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize("name", RUNS)
def test_a_seeded_run_keeps_its_masks(name, inputs):
    expected = released.read_json("d9aced6", FILE)[name]
    if name == "enable(): dropout at p 1":  # PyTorch asks for no mask, so no seed is drawn any more
        expected["next"] = torch.randint(2**62, (), generator=torch.Generator().manual_seed(7)).item()
    assert run(name, INPUTS[inputs]) == expected


if __name__ == "__main__":
    released.record_json(FILE, {name: run(name, INPUTS["plain"]) for name in RUNS})
