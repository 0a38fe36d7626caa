"""What the JAX tests share. Importing it skips a module if JAX is missing, and asks for four devices."""

import inspect

import numpy as np
import pytest

jax = pytest.importorskip("jax")
jax.config.update("jax_num_cpu_devices", 4)

import blockops as bo  # noqa: E402
import blockops.jax as bj  # noqa: E402

__all__ = ["LOWERINGS", "bj", "compiled", "jax", "jnp", "key_of", "parameters", "run", "with_gradient"]

jnp = jax.numpy
LOWERINGS = "native", "plain"
# Optimising takes most of the time of a test, and changes no result.
QUICKLY = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}


def compiled(lowering, function, *args):
    """The plain lowering is the one for a TPU, compiled for the CPU. "cpu" expects the CPU's to be plain."""
    traced = jax.jit(function).trace(*args)
    lowered = traced.lower(lowering_platforms=("tpu" if lowering == "plain" else "cpu",))
    program = lowered.compile(QUICKLY)
    assert ('custom_call_target="blockops_' in program.as_text()) == (lowering == "native")
    return program


def run(lowering, function, *args):
    """Returns NumPy arrays."""
    return jax.device_get(compiled(lowering, function, *args)(*args))


def with_gradient(function):
    """Takes the input, the gradient of the result and any more. Returns the result and x's gradient."""

    def both(x, grad, *more):
        y, backward = jax.vjp(lambda x: function(x, *more), x)
        return y, backward(grad)[0]

    return both


def parameters(function):
    return [
        (name, given.kind, given.default) for name, given in inspect.signature(function).parameters.items()
    ]


def key_of(jax_key):
    low, high = np.asarray(jax.random.bits(jax_key, (2,), "uint32")).tolist()
    return bo.Key(high << 32 | low)
