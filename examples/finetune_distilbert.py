"""Fine-tunes an unmodified DistilBERT for a few steps, with and without `blockops.torch.enable()`.

Reports the time of a step, the peak memory and the losses of each. It checks that with dropout off the two
give the same logits, and that the loss falls as it does on stock PyTorch. The sentences are made up from a
template and fill the whole sequence length.
Needs `pip install transformers`, and downloads the model (about 270 MB) on first use.

    python examples/finetune_distilbert.py --steps 16 --batch 4 --length 512
"""

import argparse
import multiprocessing
import random
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch
import transformers

import blockops.torch

MODEL = "distilbert/distilbert-base-uncased"
SUBJECTS = ["the plot", "the acting", "the music", "the ending", "the script", "the pacing"]
OPINIONS = [["dull", "awful", "clumsy", "tedious"], ["superb", "moving", "clever", "delightful"]]


class Report(NamedTuple):
    logits: list[list[float]]  # before training, with dropout off
    losses: list[float]
    seconds: list[float]
    peak_bytes: int


def make_batches(count: int, size: int, length: int) -> list[dict[str, torch.Tensor]]:
    rng, tokenizer = random.Random(0), transformers.AutoTokenizer.from_pretrained(MODEL)

    def review(label: int) -> str:
        return " ".join(f"{rng.choice(SUBJECTS)} was {rng.choice(OPINIONS[label])}." for _ in range(length))

    labels = [row % 2 for row in range(size)]
    batches = []
    for _ in range(count):
        tokens = tokenizer(list(map(review, labels)), truncation=True, max_length=length, return_tensors="pt")
        batches.append({"input_ids": tokens["input_ids"], "labels": torch.tensor(labels)})
    return batches


def fine_tune(use_blockops: bool, options: argparse.Namespace) -> Report:
    if use_blockops:
        blockops.torch.enable()  # the only difference between the two runs

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2)
    batches = make_batches(options.steps + 1, options.batch, options.length)
    with torch.no_grad():
        logits = model.eval()(**batches[0]).logits.tolist()

    optimizer = torch.optim.AdamW(model.train().parameters(), lr=5e-5, fused=True)
    losses, seconds = [], []
    for batch in batches:
        start = time.perf_counter()
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Report(logits, losses, seconds[1:], peak)  # the first step also sets up the optimizer


def fall(report: Report) -> float:
    """From the first loss to the mean of the last quarter, as single steps are noisy."""
    return report.losses[0] - statistics.mean(report.losses[-max(1, len(report.losses) // 4) :])


def in_new_process(use_blockops: bool, options: argparse.Namespace) -> Report:
    """A process's peak memory never falls, so each run needs its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(fine_tune, use_blockops, options).result()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=16, help="timed steps, after one to warm up")
    parser.add_argument("--batch", type=int, default=4, help="sequences in a step")
    parser.add_argument("--length", type=int, default=512, help="tokens in a sequence, 3 to 512")
    options = parser.parse_args()
    if min(options.steps, options.batch) < 1 or not 3 <= options.length <= 512:
        parser.error("--steps and --batch must be at least 1, and --length from 3 to 512")
    return options


def main() -> None:
    options = parse_options()
    stock, ours = (in_new_process(use_blockops, options) for use_blockops in (False, True))
    print(f"{MODEL}, batch {options.batch} x {options.length}, {torch.get_num_threads()} threads")
    print(f"{'':10}{'median step':>14}{'best step':>12}{'peak memory':>14}   losses")
    for name, report in [("PyTorch", stock), ("blockops", ours)]:
        print(
            f"{name:10}{statistics.median(report.seconds) * 1e3:11.0f} ms{min(report.seconds) * 1e3:9.0f} ms"
            f"{report.peak_bytes / 2**20:10.0f} MiB   {' '.join(f'{loss:.2f}' for loss in report.losses)}"
        )
    speed_up = statistics.median(stock.seconds) / statistics.median(ours.seconds)
    print(f"speed-up of the median step: {speed_up:.2f}")
    gap = float((torch.tensor(stock.logits) - torch.tensor(ours.logits)).abs().max())
    print(f"largest difference in a logit with dropout off: {gap:.1e}")
    if not gap <= 1e-5:
        sys.exit("the two runs disagree with dropout off")
    # The masks differ, so the losses agree only roughly.
    print(f"fall of the loss: {fall(stock):.2f} on PyTorch, {fall(ours):.2f} on blockops")
    if not abs(fall(ours) - fall(stock)) <= 0.2:
        sys.exit("the loss does not fall as it does on stock PyTorch")


if __name__ == "__main__":
    main()
