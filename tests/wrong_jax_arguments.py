"""wrong_arguments.py for `blockops.jax`, with JAX's own arrays among the wrong things. It only traces."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
from wrong_arguments import DATA, RIGHT, X, calls, check, wrong_things

import blockops.jax as bj

KEYS = jax.random.split(jax.random.key(0), 5)
FLOATS = jnp.full((8, 64, 50), 0.5)
RIGHT.update(dict.fromkeys(["query", "key", "value"], X))


def things(rng, name, default):
    size = int(rng.integers(2**28, 2**31))
    # `traced` turns these into tracers.
    unknown = [((size,), jnp.complex64)]
    if name not in DATA:
        unknown += [((size,), rng.choice(["int32", "uint32", "float32"])), ((2,) * 30, jnp.int32)]
    own = [KEYS, *[FLOATS] * (name not in DATA), *(jax.ShapeDtypeStruct(*each) for each in unknown)]
    return wrong_things(rng, name, default) + own


def traced(function, **arguments):
    unknown = {name: each for name, each in arguments.items() if isinstance(each, jax.ShapeDtypeStruct)}
    jax.eval_shape(lambda tracers: function(**arguments | tracers), unknown)


if __name__ == "__main__":
    jax.config.update("jax_traceback_filtering", "off")  # it takes most of the time of an error
    found = [(label, partial(traced, function), *rest) for label, function, *rest in calls(bj)]
    check(found, sys.argv[1], things=things)
