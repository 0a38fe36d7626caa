"""Networks of layers. tests/test_layers.py also runs one through all that every layer does."""

import copy
import json
import pickle

import numpy as np
import pytest
from support import assert_same, sample

import blockops as bo

X = sample((4, 3, 8, 8))


@bo.register_layer("test.Square")
class Square(bo.Layer):
    """A user's layer with a weight, and a stack of its own."""

    def __init__(self, factor=1.0):
        self.factor, self.weight, self.inputs = factor, np.ones((), np.float32), []

    def forward(self, x):
        if bo.is_grad_enabled():
            self.inputs.append(x)
        return x * x * (self.weight * np.float32(self.factor))

    def backward(self, grad):
        return grad * self.inputs.pop() * (self.weight * np.float32(2 * self.factor))

    def output_shape(self, shape):
        return tuple(shape)

    def state_dict(self):
        return super().state_dict() | {"weight": float(self.weight)}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.weight[...] = state["weight"]


def parts():
    return [Square(3), bo.Dropout(seed=1), bo.MaxPool(2), bo.SpatialDropout(seed=2), bo.AvgPool(2)]


def nested():
    first, second, *inner, last = parts()
    return bo.Sequential(first, second, bo.Sequential(*inner), last)


def through_json(value):
    return json.loads(json.dumps(value))


@pytest.mark.parametrize("training", [True, False])
def test_a_network_is_its_layers_in_a_chain(training):
    network, layers = nested().train(training), [layer.train(training) for layer in parts()]
    outputs = []
    for x in (X, X + 1):
        outputs.append(network(x))
        for layer in layers:
            x = layer(x)
        assert_same(outputs[-1], x)
    assert network.output_shape(X.shape) == x.shape
    for grad in reversed(outputs):
        out = np.empty_like(X)
        assert network.backward(grad, out=out) is out
        for layer in reversed(layers):
            grad = layer.backward(grad)
        assert_same(out, grad)


def test_a_network_is_a_sequence():
    layers = parts()
    network = bo.Sequential(*layers)
    assert (list(network), len(network), network[-1]) == (layers, 5, layers[-1])
    assert_same(network[:2].backward(network[2:].backward(network(X))), (twin := nested()).backward(twin(X)))
    assert bo.Sequential()(X) is X
    with pytest.raises(TypeError, match=r"Sequential\(\*layers\)"):
        bo.Sequential(layers)


def test_config_state_and_pickle_resume_the_whole_network():
    network = nested()
    network.backward(network(X))
    network[0].weight[...] = 5
    network[2][1].eval()
    config, state = through_json([network.get_config(), network.state_dict()])
    loaded = bo.create_layer(config).eval()
    loaded.load_state_dict(state)
    twins = loaded, pickle.loads(pickle.dumps(network))
    y = network(X)
    for twin in twins:
        assert_same(twin(X), y)
        assert (twin.state_dict(), repr(twin)) == (network.state_dict(), repr(network))


def test_a_layer_that_appears_twice_stays_one_layer():
    drop, inner = bo.Dropout(), bo.Sequential(bo.MaxPool(2), Square())
    network = bo.Sequential(drop, inner, bo.Sequential(drop, inner[1]), inner)
    twin = bo.create_layer(through_json(network.get_config()))
    assert (twin[2][0], twin[2][1], twin[3]) == (twin[0], twin[1][1], twin[1])
    twin.load_state_dict(network.state_dict())
    assert_same(twin(X), network(X))


def test_a_subclass_is_described_by_its_own_arguments():
    @bo.register_layer("test.Block")
    class Block(bo.Sequential):
        def __init__(self, p):
            super().__init__(bo.MaxPool(2), bo.Dropout(p, seed=1))
            self.p = p

    config = bo.Sequential(Block(0.25)).get_config()
    assert config["layers"] == [{"type": "test.Block", "p": 0.25}]
    assert_same(bo.create_layer(config)(X), Block(0.25)(X))


def test_keywords_reach_the_layers_that_take_them():
    assert_same(nested()(X[::-1], sample_ids=[3, 2, 1, 0])[::-1], nested()(X))
    assert_same(nested()(X[1:3], shard=bo.Shard(X.shape, (1, 0, 0, 0))), nested()(X)[1:3])
    with pytest.raises(ValueError, match="whole samples"):
        nested()(X[:, :, :4], shard=bo.Shard(X.shape, (0, 0, 4, 0)))
    with pytest.raises(TypeError, match="takes lengths="):
        nested()(X, lengths=[1])
    network, offsets = bo.Sequential(Square(), bo.Sequential(bo.SequencePool())), [0, 3, 8]
    assert_same(network(X[0, 0], offsets=offsets), bo.sequence_pool(X[0, 0] ** 2, offsets=offsets))
    assert network.output_shape((8, 8), offsets=offsets) == (2, 8)


def test_the_noise_layers_keep_to_their_shards_in_a_network():
    def network():
        noises = bo.GaussianNoise(1, seed=1), bo.GaussianDropout(seed=2), bo.DropBlock(0.3, 2, seed=3)
        return bo.Sequential(noises[0], bo.MaxPool(2), *noises[1:])

    whole, part, out = network(), network(), np.empty_like(X[1:3])
    y = whole(X)
    assert_same(part(X[1:3], shard=bo.Shard(X.shape, (1, 0, 0, 0))), y[1:3])
    assert_same(part.backward(y[1:3], out=out), whole.backward(y)[1:3])


def test_a_failure_in_one_layer_undoes_the_others():
    inner = bo.Sequential(bo.Dropout(seed=1), bo.MaxPool(2))
    network = bo.Sequential(bo.LpPool(2, 1), inner, bo.MaxPool(4))
    # The failing call makes it forget the good one.
    network[0].pending_limit = 1
    y, call, twin = network(X), inner.last_call, copy.deepcopy(network)
    with pytest.raises(ValueError, match="window spans"):
        network(X[..., :4])
    with pytest.raises(ValueError, match="out must have shape"):
        network.backward(y, out=y)
    assert inner.last_call is call
    assert_same(network.backward(y), twin.backward(y))
    assert_same(network(X), twin(X))


def test_a_state_that_fails_to_load_changes_nothing():
    network = nested()
    older = network.eval().state_dict()
    network.train()[0].weight[...] = 5
    y, state, twin = network(X), network.state_dict(), copy.deepcopy(network)
    older["layers"][-1]["type"] = "MaxPool"
    with pytest.raises(ValueError, match="'MaxPool' layer"):
        network.load_state_dict(older)
    with pytest.raises(ValueError, match="4 layers"):
        network.load_state_dict(state | {"layers": []})
    assert network.state_dict() == state
    assert_same(network.backward(y), twin.backward(y))


def test_an_older_call_is_refused_if_a_layer_cannot_take_it():
    network = nested()
    y, older = network(X), network.last_call
    network(X)
    with pytest.raises(ValueError, match="Square cannot"):
        network.backward(y, older)
    assert network.backward(y, network.last_call).shape == X.shape


def test_no_grad_reaches_a_users_layer():
    network = nested()
    with bo.no_grad():
        assert_same(network(X), nested()(X))
    assert (network[0].inputs, network.last_call) == ([], None)
