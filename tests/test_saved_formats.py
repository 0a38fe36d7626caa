"""What a release saved opens in this one, and goes on as it would have.

`python tests/test_saved_formats.py` writes the files of a new format. Never rewrite an old one.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, assert_same

import blockops as bo
from blockops._core.formats import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved"
X = (np.arange(2 * 3 * 4 * 6, dtype=np.float32) * 37 % 23).reshape(2, 3, 4, 6)
VERSIONS = range(1, FORMAT_VERSION + 1)


def blocks():
    return bo.SparseBlocks.from_blocks(3, [([2, 0], X[:, 0]), ([1], X[:1, 1, :1])], defaults=[1, None])


def used_layers():
    """Each layer of format 1 after one call that still awaits backward, with the arguments of that call.

    The files must hold all of these, so layers that came later are in test_released_pickles.py.
    """
    dense = [
        bo.Dropout(0.3, seed=bo.Key(2**63 + 5, 3, 1000), noise_shape=(None, 1), scale=False),
        bo.SpatialDropout(seed=1, channels_last=True),
        bo.AlphaDropout(0.2, seed=2, coefficients=(2, 1, -1), resample=False),
        bo.MaxPool(3, 2, "same"),
        bo.AvgPool(2, padding=[(0, 1), 1], count_include_pad=False),
        bo.LpPool(3, 2),
        bo.AdaptiveMaxPool((None, 4)),
        bo.AdaptiveAvgPool(3),
        bo.GlobalMaxPool(),
        bo.GlobalAvgPool(),
    ]
    calls = [(layer, (X,)) for layer in dense] + [
        (bo.TemporalMaxPooling(2), (X[0],)),
        (bo.MaxUnpool(), bo.max_pool(X, 2, return_argmax=True)),
        (bo.SparseBlockDropout(seed=3), (blocks(),)),
        (bo.SparseBlockTemporalMaxPooling(2, relax=True), (blocks(),)),
    ]
    return [(layer, arguments, layer(*arguments)) for layer, arguments in calls]


def dense(value):
    return value.to_dense() if isinstance(value, bo.SparseBlocks) else value


@pytest.mark.parametrize("version", VERSIONS)
def test_configs_and_states_resume(version):
    saved = json.loads((FOLDER / f"v{version}.json").read_text())
    for entry, (_, arguments, _) in zip(saved, used_layers(), strict=True):
        layer = bo.create_layer(entry["config"])
        layer.load_state_dict(entry["state"])
        assert_close(dense(layer(*arguments)), np.array(entry["next_output"], np.float32))


@pytest.mark.parametrize("version", VERSIONS)
def test_pickles_finish_their_step(version):
    saved = pickle.loads((FOLDER / f"v{version}.pickle").read_bytes())
    assert (saved["key"], saved["shard"]) == (bo.Key(1, 2, 3), bo.Shard((4, 5), (1, 2)))
    assert_same(saved["blocks"], blocks())
    for old, (new, arguments, y) in zip(saved["layers"], used_layers(), strict=True):
        assert_same(old.backward(y), new.backward(y))
        assert_same(old(*arguments), new(*arguments))


if __name__ == "__main__":
    objects = {"key": bo.Key(1, 2, 3), "shard": bo.Shard((4, 5), (1, 2)), "blocks": blocks()}
    entries = [
        {"config": layer.get_config(), "state": layer.state_dict(), "next_output": dense(layer(*x)).tolist()}
        for layer, x, _ in used_layers()
    ]
    with open(FOLDER / f"v{FORMAT_VERSION}.json", "x") as file:
        json.dump(entries, file)
    with open(FOLDER / f"v{FORMAT_VERSION}.pickle", "xb") as file:
        pickle.dump(objects | {"layers": [layer for layer, _, _ in used_layers()]}, file, protocol=4)
