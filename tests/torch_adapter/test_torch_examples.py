"""The PyTorch examples, run as a user runs them."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *options):
    command = [sys.executable, EXAMPLES / name, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_two_gloo_ranks_reproduce_one_process():
    assert "mask elements that differ on two ranks: 0\n" in run_example("gloo_shards.py")


@pytest.mark.slow
def test_distilbert_is_unchanged_with_dropout_off():
    pytest.importorskip("transformers")
    output = run_example("finetune_distilbert.py", "--steps=1", "--batch=2", "--length=16")
    assert "with dropout off: 0.0e+00\n" in output
