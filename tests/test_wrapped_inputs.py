"""Arrays inside other objects: a mask is never lost, and nothing is read for a call that will be refused."""

import collections

import numpy as np
import pytest
from support import assert_same, sample

import blockops as bo
from blockops import reference

BOTH = pytest.mark.parametrize("library", [bo, reference], ids=["blockops", "reference"])
GAPPED = np.ma.masked_equal([1.0, -9999, 3, 5], -9999)
X = sample((2, 3, 4))


class OnDisk:
    """Stands for a variable of netCDF4, Zarr or h5py."""

    def __init__(self, array, dtype=None):
        self.array, self.shape, self.dtype, self.reads = array, array.shape, dtype or array.dtype, 0

    def __array__(self, dtype=None, copy=None):
        self.reads += 1
        return self.array


class OnlyItems:
    """Stands for a variable of netCDF4 that spans several files."""

    def __init__(self, array):
        self.array = array

    def __len__(self):
        return len(self.array)

    def __getitem__(self, index):
        return self.array[index]


WRAPPERS = {
    "list": lambda x: [x],
    "tuples": lambda x: ((x.data,), (x,)),
    "deque": lambda x: collections.deque([x]),
    "scalars": list,
    "__array__": OnDisk,
    "list of those": lambda x: [OnDisk(x)],
}


@BOTH
@pytest.mark.parametrize("name", WRAPPERS)
def test_blocks_keep_a_wrappers_mask_or_refuse_it(library, name):
    if name == "__array__":
        assert_same(library.block_reduce(OnDisk(GAPPED), 4), library.block_reduce(GAPPED, 4))
        return
    with pytest.raises(TypeError, match="masked elements"):
        library.block_reduce(WRAPPERS[name](GAPPED), 4)


@BOTH
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_masked_elements_are_refused(library, wrap):
    for call in [
        lambda x: library.avg_pool(x, 4, axes=-1),
        lambda x: library.dropout(x, seed=0),
        lambda x: library.dropout_add(np.ones((2, 1, 4)), x, seed=0),
    ]:
        with pytest.raises(TypeError, match="masked elements"):
            call(wrap(GAPPED))
        complete = np.ma.array(GAPPED.data, mask=False)
        assert_same(call(wrap(complete)), call(np.asarray(wrap(GAPPED.data.view(np.ma.MaskedArray)))))


def test_masked_elements_in_every_other_place():
    ones, gapped = np.ones((4, 4, 1)), OnDisk(np.ma.masked_equal([1, 0, 1, 1], 0))
    for name, call in [
        ("x", lambda: bo.block_reduce(OnlyItems(GAPPED), 4)),
        ("x", lambda: bo.Dropout().eval()([GAPPED])),
        ("lengths", lambda: bo.sequence_pool(ones, lengths=gapped)),
        ("mask", lambda: bo.sequence_pool(ones, mask=[gapped] * 4)),
        ("sample_ids", lambda: bo.dropout(ones, seed=0, sample_ids=gapped)),
        ("values of block 0", lambda: bo.SparseBlocks.from_blocks(1, [([0], [GAPPED])])),
    ]:
        with pytest.raises(TypeError, match=f"^{name} .* masked elements"):
            call()


def backward_of(layer):
    layer(X)
    return layer.backward


ARGMAX = bo.max_pool(X, 1, return_argmax=True)[1]
STEPS = bo.sequence_pool(X, "max", lengths=[1, 2], return_argmax=True)[1]
BAD_OUTS = [{"out": bad} for bad in (np.empty(7, np.float32), [], np.broadcast_to(X, X.shape))]
BAD_MASKS = [{"seed": 0.5}, {"noise_shape": (5,)}, {"sample_ids": [1]}, {"shard": 1}, *BAD_OUTS]
BAD_WINDOWS = [{"kernel_size": 9}, {"padding": "full"}, {"axes": 7}, *BAD_OUTS]
BAD_OPTIONS = [{"skip_nan": "no"}, {"dtype": "real"}]
# A call, its right arguments, and changes that make it wrong.
CALLS = [
    (
        bo.block_reduce,
        {"block_size": 1},
        [{"reduction": "most"}, {"block_size": (1, 1)}, *BAD_OPTIONS, *BAD_OUTS],
    ),
    (bo.dropout, {"seed": 0}, [{"p": 2}, {"scale": 3}, *BAD_MASKS]),
    (bo.dropout_backward, {"seed": 0}, BAD_MASKS),
    (bo.alpha_dropout, {"seed": 0}, [{"coefficients": 1}, *BAD_MASKS]),
    (bo.alpha_dropout_backward, {"seed": 0}, BAD_MASKS),
    (bo.dropout_add, {"seed": 0, "residual": X}, [{"p": 2}, {"residual": X.T}, {"bias": X.T}, *BAD_MASKS]),
    (bo.apply_mask, {"mask": True}, [{"mask": [True] * 3}, {"scale": "2"}, {"packed": 2}, *BAD_OUTS]),
    (bo.gaussian_dropout, {"seed": 0}, [{"p": 1}, *BAD_MASKS]),
    (bo.gaussian_dropout_backward, {"seed": 0}, BAD_MASKS),
    (bo.gaussian_noise, {"seed": 0, "stddev": 1}, [{"stddev": -1}, *BAD_MASKS]),
    (bo.drop_block, {"p": 0.1, "block_size": 2, "seed": 0}, [{"block_size": 0}, {"axes": 7}, *BAD_OUTS]),
    (bo.drop_block_backward, {"p": 0.1, "block_size": 2, "seed": 0}, [{"block_size": 0}]),
    (bo.max_pool, {"kernel_size": 1}, [{"return_argmax": 2}, {"skip_nan": 2}, *BAD_WINDOWS]),
    (bo.min_pool, {"kernel_size": 1}, BAD_WINDOWS),
    (bo.global_max_pool, {}, [{"axes": 7}]),
    (bo.temporal_max_pool, {"kernel_size": 1}, [{"kernel_size": 9}]),
    (bo.max_pool_backward, {"argmax": ARGMAX}, [{"argmax": None}, {"argmax": STEPS}, *BAD_OUTS]),
    (bo.avg_pool, {"kernel_size": 1}, [{"divisor_override": 0}, *BAD_OPTIONS, *BAD_WINDOWS]),
    (bo.avg_pool_backward, {"input_shape": X.shape, "kernel_size": 1}, [{"kernel_size": 2}, *BAD_WINDOWS]),
    (bo.adaptive_avg_pool, {"output_size": 4}, [{"output_size": 0}, *BAD_OPTIONS, *BAD_OUTS]),
    (bo.adaptive_avg_pool_backward, {"input_shape": X.shape}, [{"input_shape": (2, 3)}, *BAD_OUTS]),
    (bo.lp_pool, {"p": 2, "kernel_size": 1}, [{"p": 0}, *BAD_WINDOWS]),
    (
        lambda x, **k: bo.lp_pool_backward(X, x, 2, **k),
        {"kernel_size": 1},
        [{"kernel_size": 2}, *BAD_WINDOWS],
    ),
    (bo.max_unpool, {"argmax": ARGMAX}, [{"output_shape": (1, 1)}, {"argmax": np.zeros(X.shape, int)}]),
    (bo.max_unpool_backward, {"argmax": ARGMAX}, [{"argmax": np.full(X.shape, 9)}, *BAD_OUTS]),
    (bo.sequence_pool, {"lengths": [1, 2]}, [{"reduction": "most"}, {"lengths": [1, 9]}, {"mask": 1}]),
    (lambda x, **k: bo.Dropout(seed=0)(x, **k), {}, [{"sample_ids": [1]}, {"shard": 1}]),
    (lambda x, axes: bo.DropBlock(0.1, 2, axes=axes, seed=0)(x), {"axes": 2}, [{"axes": 7}]),
    (lambda x, size: bo.AvgPool(size)(x), {"size": 2}, [{"size": 9}]),
    (lambda x, size: bo.LpPool(2, size)(x), {"size": 2}, [{"size": 9}]),
    (lambda x, **k: bo.SequencePool()(x, **k), {"lengths": [1, 2]}, [{"lengths": [1]}]),
    (lambda x, size: backward_of(bo.MaxPool(size))(x), {"size": 1}, [{"size": 2}]),
]


@pytest.mark.parametrize(("call", "right", "mistakes"), CALLS, ids=[call.__name__ for call, *_ in CALLS])
def test_a_lazy_input_is_read_once_and_only_if_the_arguments_are_right(call, right, mistakes):
    # netCDF4 declares the stored integers of a packed variable, and gives floats.
    lazy = OnDisk(X, np.dtype(np.int16))
    for mistake in mistakes:
        with pytest.raises((TypeError, ValueError)):
            call(lazy, **right | mistake)
        assert lazy.reads == 0, mistake
    assert_same(call(lazy, **right), call(X, **right))
    assert lazy.reads == 1


def test_a_shape_that_is_declared_wrongly_is_refused():
    lazy = OnDisk(np.arange(8.0)[None, None])
    lazy.shape = 1, 1, 2
    for call in (lambda x: bo.block_reduce(x, 4, "sum"), lambda x: bo.max_pool(x, 2), bo.global_avg_pool):
        with pytest.raises(ValueError, match=r"declares shape \(1, 1, 2\), but holds \(1, 1, 8\)"):
            call(lazy)
