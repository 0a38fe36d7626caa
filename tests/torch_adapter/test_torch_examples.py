"""The PyTorch examples, run as a user runs them."""

import re

import pytest
from support import run_example

pytest.importorskip("torch")


def test_two_gloo_ranks_reproduce_one_process():
    assert "mask elements that differ on two ranks: 0\n" in run_example("gloo_shards.py")


@pytest.mark.slow
def test_distilbert_learns_and_is_unchanged_with_dropout_off():
    pytest.importorskip("transformers")
    output = run_example("finetune_distilbert.py", "--steps=12", "--batch=4", "--length=16")
    assert "with dropout off: 0.0e+00\n" in output
    assert float(re.search(r"([-.0-9]+) on blockops", output)[1]) > 0.3
