"""Sizes past the limits, and failed allocations, under a cap on memory and CPU time."""

from isolation import linux_only, run_python

pytestmark = linux_only

CAPPED = """
    import resource
    import numpy as np
    import blockops as bo

    def raises(kind, words, function, *args, **kwargs):
        try:
            function(*args, **kwargs)
        except kind as error:
            assert words in str(error), error
        else:
            raise AssertionError(f"{function.__name__} raised nothing")

    def cap_memory(spare):
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.getrlimit(resource.RLIMIT_AS)[1]))

    def phantom(*shape):
        return np.broadcast_to(np.float32(1), shape)

    bo.set_num_threads(1)
    small = np.ones((1, 1, 4), np.float32)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    cap_memory(512 << 20)
"""


def test_sizes_past_the_limits_are_refused():
    run_python(
        CAPPED,
        """
        raises(ValueError, "2**56", bo.dropout_mask, (2**28, 2**28 + 1), seed=0)
        raises(ValueError, "2**63", bo.Shard, (2**32, 2**32), (0, 0))
        raises(ValueError, "sample_ids", bo.dropout, small, seed=0, sample_ids=[2**61])
        raises(ValueError, "2**56", bo.max_pool, small, 2, padding=2**56)
        raises(ValueError, "2**56", bo.max_pool, phantom(2**20, 2**20, 2**17), 2)
        raises(ValueError, "2**56", bo.adaptive_avg_pool, small, 2**57)
        raises(ValueError, "2**56", bo.avg_pool_backward, small, (1, 1, 2**57), 2**55)
        raises(ValueError, "2**56", bo.max_unpool, small, [[[0, 1, 2, 3]]], output_shape=2**57)
        raises(ValueError, "kernel_size", bo.avg_pool, small, 2**63)
        raises(ValueError, "argmax", bo.global_max_pool, phantom(1, 1, 2**31), return_argmax=True)
        raises(ValueError, "only padding", bo.max_pool, small, 2, 1, 2**40, 2**40)
        raises(ValueError, "batch_size", bo.SparseBlocks.from_blocks, 2**57, [])
        """,
    )


def test_an_array_where_a_shape_belongs_is_refused():
    run_python(
        CAPPED,
        """
        x, endless = np.ones((8, 64, 112, 112), np.float32), np.broadcast_to(1, 2**40)
        raises(TypeError, "input_shape must be a shape", bo.avg_pool_backward, x[..., ::2, ::2], x, 2)
        raises(TypeError, "shape (8, 64, 112, 112)", bo.dropout_mask, x, seed=0)
        raises(TypeError, "kernel_size", bo.max_pool, small, range(10**10))
        raises(TypeError, "padding", bo.max_pool, small, 2, padding=[[range(10**10)]])
        raises(ValueError, "sample_ids", bo.dropout, small, seed=0, sample_ids=endless)
        raises(ValueError, "mask", bo.sequence_pool, small, mask=phantom(2**20, 2**20))
        raises(ValueError, "argmax", bo.max_unpool, small, endless[None, None], output_shape=4)
        """,
    )


def test_no_work_is_done_without_data():
    run_python(
        CAPPED,
        """
        import pickle

        empty = np.empty((2**40, 4, 0), np.float32)
        y, argmax = bo.max_pool(empty, 2, axes=1, return_argmax=True)
        assert pickle.loads(pickle.dumps(argmax)).flat_indices().shape == y.shape
        assert bo.max_pool_backward(y, argmax).shape == bo.max_unpool(y, argmax).shape == empty.shape
        assert bo.max_unpool(y, argmax, output_shape=5).shape == (2**40, 5, 0)
        assert bo.max_unpool_backward(empty, argmax).shape == y.shape
        assert bo.lp_pool_backward(y, empty, 40, 2, axes=1).shape == empty.shape
        assert bo.block_reduce(empty, 2).shape == (2**39, 2, 0)
        assert bo.dropout(empty, seed=0, noise_shape=(None, 1, 1)).shape == empty.shape
        assert bo.gaussian_noise(empty, 1, seed=0, noise_shape=(None, 1, 1)).shape == empty.shape
        assert bo.drop_block(empty, 0.5, 2, seed=0, axes=1).shape == empty.shape
        assert bo.dropout_mask(empty.shape, seed=0, packed=True).size == 0
        assert bo.apply_mask(empty, True).shape == empty.shape
        for size in (2**28, 2**50):
            layer = bo.MaxPool(2, 1, size, size)
            assert layer.output_shape((1, 1, size)) == (1, 1, 2 * size)
            raises(ValueError, f"window {size - 1} on", layer.output_shape, (1, 1, size - 1))
        """,
    )


def test_a_huge_window_over_a_small_input_costs_little():
    run_python(
        CAPPED,
        """
        window = 2**40, 2**40, 2**39
        assert bo.max_pool(small, *window).tolist() == [[[1]]]
        assert bo.avg_pool(small, *window, count_include_pad=False).tolist() == [[[1]]]
        assert bo.lp_pool(small, 2, *window).tolist() == [[[2]]]
        assert bo.avg_pool_backward([[[4.0]]], small.shape, *window, count_include_pad=False).sum() == 4
        assert bo.max_pool(small, 2**40, 1, "same").tolist() == small.tolist()
        assert bo.max_pool_backward(*bo.max_pool(small, 2**30, 1, "same", return_argmax=True)).sum() == 4
        """,
    )


def test_a_failed_allocation_is_a_memory_error():
    run_python(
        CAPPED,
        """
        raises(MemoryError, "", bo.dropout_mask, 2**33, seed=0)
        raises(MemoryError, "", bo.dropout, phantom(2**31), seed=0)
        raises(MemoryError, "", bo.max_pool, phantom(1, 1, 2**31), 2)
        raises(MemoryError, "", bo.adaptive_max_pool, small, 2**31)
        raises(MemoryError, "", bo.avg_pool_backward, small, (1, 1, 2**32), 2**30)
        raises(MemoryError, "", bo.max_unpool, small, [[[0, 1, 2, 3]]], output_shape=2**31)
        assert bo.max_pool(np.ones((1, 1, 2**20)), 2).all()
        """,
    )


def test_a_failed_scratch_allocation_leaves_out_untouched():
    run_python(
        CAPPED,
        """
        x = np.ones((1, 1, 2**24), np.float32)
        out = np.zeros((1, 1, 2**23 + 1), np.float32)
        cap_memory(16 << 20)
        raises(MemoryError, "pooling buffers", bo.max_pool, x, 2**23, 1, out=out)
        assert not out.any()
        """,
    )
