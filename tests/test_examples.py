"""The NumPy examples, run as a user runs them."""

import os
import re

import pytest
from support import run_example


def test_digits_are_learnt_with_the_same_bits_on_any_threads():
    pytest.importorskip("sklearn")
    output = run_example("digits.py", "--epochs=3")
    assert min(map(float, re.findall(r"([\d.]+)%", output))) > 70
    assert "on one thread and on all: True" in output


@pytest.mark.skipif(not os.environ.get("DEEPPEP_DATA"), reason="DEEPPEP_DATA names no folder of data")
def test_deeppep_learns_and_resumes_to_the_bit():
    output = run_example("deeppep.py", os.environ["DEEPPEP_DATA"], "--steps=30")
    losses = [float(loss) for loss in re.findall(r"step +\d+  loss ([\d.]+)", output)]
    assert losses[-1] < losses[0] / 2
    assert "after resuming: True" in output


@pytest.mark.slow
def test_sentence_embeddings_are_the_models_own():
    pytest.importorskip("sentence_transformers")
    output = run_example("sentence_embeddings.py")
    differences = [float(value) for value in re.findall(r"the model's own: (\S+)", output)]
    assert len(differences) == 3 and max(differences) < 1e-6
    assert "'The kitten" in output
