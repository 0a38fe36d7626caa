"""A DTensor gets the mask of the whole tensor. The test runs this file, which starts its own ranks."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch import distributed
from torch_support import seeded

import blockops as bo
from blockops.torch import functional as ours

RANKS, SHAPE = 4, (5, 3, 6, 7)
CALLS = [
    ours.dropout,
    partial(ours.dropout, seed=7, noise_shape=(5, 1, 6, None)),
    partial(ours.dropout, shard=bo.Shard((9, 9, 9, 9), (4, 1, 2, 0))),
    partial(ours.dropout, sample_ids=[9, 2, 4, 4, 0]),
    lambda x: ours.dropout(x * 2, inplace=True),
    ours.dropout2d,
    partial(ours.alpha_dropout, training=True),
    ours.gaussian_dropout,
    partial(ours.gaussian_noise, stddev=2),
    partial(ours.drop_block, p=0.3, block_size=2),
]


def result_and_gradient(call, x):
    torch.manual_seed(0)
    y = call(x.requires_grad_())
    return y, *torch.autograd.grad(y, x, y.detach())


def run_rank(rank, store):
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    mesh, x = distributed.init_device_mesh("cpu", (2, 2)), torch.arange(630.0).reshape(SHAPE)
    # Three channels in four parts leave one rank with none.
    cuts = [Shard(0), Shard(3)], [Shard(1), Shard(1)], [Replicate(), Shard(0)]
    spread = [distribute_tensor(x, mesh, placements) for placements in cuts]
    for whole in (*spread, DTensor.from_local(x / 2, mesh, [Partial(), Replicate()])):
        for call in CALLS:
            found = [each.full_tensor() for each in result_and_gradient(call, whole.detach())]
            torch.testing.assert_close(found, list(result_and_gradient(call, x.clone())), rtol=0, atol=0)
    assert ours.dropout(spread[0]).placements == spread[0].placements
    on_two_ranks = distribute_tensor(x, distributed.DeviceMesh("cpu", [0, 1]), [Shard(0)])
    for call in CALLS:
        states = [(seeded(call, each), torch.get_rng_state())[1] for each in (on_two_ranks, x)]
        assert torch.equal(*states)
    compiled = torch.compile(partial(ours.dropout, seed=1), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(spread[0]).full_tensor(), ours.dropout(x, seed=1))
    with pytest.raises(ValueError, match="one id for each row"):
        ours.dropout(spread[0], sample_ids=range(6))
    with pytest.raises(ValueError, match="outside"):
        ours.dropout(spread[0], shard=bo.Shard(SHAPE, (1, 0, 0, 0)))
    distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform != "linux" or not distributed.is_available(), reason="forks gloo's ranks")
def test_each_rank_draws_its_part_of_the_whole_mask(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, __file__, tmp_path / "store"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    import torch.distributed.tensor  # once, and not in each rank

    torch.multiprocessing.start_processes(run_rank, (sys.argv[1],), RANKS, start_method="fork")
