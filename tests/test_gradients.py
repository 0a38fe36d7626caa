"""Each backward pass is the derivative of its forward pass, by central differences."""

import numpy as np
import pytest
from support import sample

import blockops as bo

SHAPE = 2, 3, 6, 7
LAYERS = [
    bo.Dropout(0.3, seed=1, resample=False),
    bo.Dropout(0.3, seed=1, resample=False, scale=False, noise_shape=(6, 1)),
    bo.Dropout(0.3, seed=1, scale=False).eval(),
    bo.AlphaDropout(0.3, seed=1, resample=False),
    bo.SpatialDropout(0.3, seed=1, resample=False),
    bo.MaxPool(3, 2, 1, ceil_mode=True),
    bo.MaxPool(2, 1, dilation=2, channels_last=True),
    bo.AvgPool(3, 2, 1, ceil_mode=True),
    bo.AvgPool((2, 3), 1, "same", count_include_pad=False),
    bo.AvgPool(2, divisor_override=3, axes=(1, 2, 3)),
    bo.LpPool(2, 3, 2, 1),
    bo.LpPool(1.5, 2),
    bo.LpPool(0.7, 2),
    bo.AdaptiveMaxPool((4, 3)),
    bo.AdaptiveAvgPool((4, 9)),
    bo.GlobalMaxPool(),
    bo.GlobalAvgPool(channels_last=True),
]


def check_gradient(forward, backward, x):
    weights = sample(forward(x).shape, np.float64, 1)
    analytic = backward(weights)
    steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-6
    numeric = [((forward(x + step) - forward(x - step)) * weights).sum() / 2e-6 for step in steps]
    np.testing.assert_allclose(analytic.ravel(), numeric, 1e-5, 1e-7)


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_layers(layer):
    check_gradient(layer, layer.backward, sample(SHAPE, np.float64))


@pytest.mark.parametrize("length", [2, 9])
def test_temporal_max_pooling(length):
    layer = bo.TemporalMaxPooling(3, 2, relax=True)
    check_gradient(layer, layer.backward, sample((2, length, 5), np.float64))


def test_unpooling():
    y, argmax = bo.max_pool(sample(SHAPE, np.float64), 2, return_argmax=True)
    layer = bo.MaxUnpool()
    check_gradient(lambda y: layer(y, argmax), layer.backward, y)
