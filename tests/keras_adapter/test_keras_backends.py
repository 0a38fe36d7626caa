"""Keras's back end is fixed for a process, so each of the others gets a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import pytest
from keras_support import BACKEND

import blockops.keras as bk


def run_python(backend, *arguments):
    environment = os.environ | {"KERAS_BACKEND": backend}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("backend", sorted({"jax", "torch", "numpy"} - {BACKEND}))
def test_the_layers_on_another_back_end(backend):
    pytest.importorskip("torch" if backend == "torch" else "jax")  # Keras's NumPy back end needs JAX
    here = Path(__file__)
    # Keras cannot train on NumPy.
    selection = ["-k", "not goes_on_training"] * (backend == "numpy")
    run_python(
        backend, "-m", "pytest", "-q", "-p", "no:cacheprovider", here.parent, f"--ignore={here}", *selection
    )


def test_on_an_unknown_back_end_the_layers_are_keras_own(tmp_path):
    keras.Sequential([keras.Input((4, 2)), bk.MaxPooling1D()]).save(tmp_path / "model.keras")
    code = """
import sys, keras
keras.config.backend = lambda: "tensorflow"
import blockops.keras as bk
assert all(getattr(bk, name) is getattr(keras.layers, name) for name in bk.__all__ if name != "convert")
model = keras.saving.load_model(sys.argv[1])
assert type(model.layers[0]) is keras.layers.MaxPooling1D and bk.convert(model) is model
"""
    run_python(BACKEND, "-c", code, tmp_path / "model.keras")
