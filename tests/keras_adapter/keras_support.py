"""What the Keras tests share. They run on whichever back end KERAS_BACKEND names."""

import keras
import numpy as np

BACKEND = keras.config.backend()
as_numpy = keras.ops.convert_to_numpy


def with_gradients(function, *arrays):
    """The result and, where the back end has them, the gradients of the arrays. All are NumPy's."""
    if BACKEND == "jax":
        import jax

        def both(*arrays):
            y, backward = jax.vjp(function, *arrays)
            return y, *backward(keras.ops.cos(3 * y))

        with keras.StatelessScope():
            return jax.device_get(jax.jit(both)(*arrays))
    if BACKEND == "torch":
        import torch

        tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
        y = function(*tensors)
        return tuple(map(as_numpy, (y, *torch.autograd.grad(y, tensors, torch.cos(3 * y)))))
    return (np.asarray(function(*arrays)),)


def assert_all_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5, strict=True)
