"""Two processes, each with part of a batch, train as one process would on all of it.

Every rank seeds PyTorch alike and tells dropout where its rows lie in the batch. The ranks talk
over gloo on the loopback interface.

    python examples/gloo_shards.py
"""

import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn

import blockops as bo
import blockops.torch as bt

BATCH, FEATURES, HIDDEN, STEPS = 10, 16, 64, 3
LEARNING_RATE = 0.1
ROWS = [slice(0, 7), slice(7, BATCH)]  # shards need not be even


def train(rows: slice) -> tuple[Tensor, Tensor]:
    """Trains on these rows of each batch. Returns every step's mask and the final weights."""
    torch.manual_seed(0)
    first, dropout, last = nn.Linear(FEATURES, HIDDEN), bt.Dropout(0.5), nn.Linear(HIDDEN, 1)
    parameters = [*first.parameters(), *last.parameters()]
    shard = bo.Shard((BATCH, HIDDEN), (rows.start, 0))
    masks = []
    for batch in torch.randn(STEPS, BATCH, FEATURES):
        x = batch[rows]
        hidden = dropout(first(x).sigmoid(), shard=shard)
        masks.append(hidden != 0)
        loss = (last(hidden) - x[:, :1]).square().sum() / BATCH
        for parameter, gradient in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
            if dist.is_initialized():
                dist.all_reduce(gradient)
            parameter.detach().sub_(gradient, alpha=LEARNING_RATE)
    return torch.stack(masks), nn.utils.parameters_to_vector(parameters).detach()


def run_rank(rank: int, folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    store = dist.FileStore(str(folder / "rendezvous"), len(ROWS))
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=len(ROWS), timeout=timedelta(minutes=2)
    )
    try:
        torch.save(train(ROWS[rank]), folder / f"rank{rank}.pt")
    finally:
        dist.destroy_process_group()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.multiprocessing.spawn(run_rank, (folder,), nprocs=len(ROWS))
        ranks = [torch.load(folder / f"rank{rank}.pt") for rank in range(len(ROWS))]
    masks, weights = train(slice(0, BATCH))
    differing = int((torch.cat([part for part, _ in ranks], dim=1) != masks).sum())
    gap = max(float((own - weights).abs().max()) for _, own in ranks)
    print(f"kept by one process: {int(masks.sum())} of {masks.numel()}")
    print(f"mask elements that differ on two ranks: {differing}")
    print(f"largest difference in a weight: {gap:.1e}")
    if differing or gap > 1e-5:
        sys.exit("the ranks did not reproduce the single process")


if __name__ == "__main__":
    main()
