# The parts of cpu/ that the drivers use.

cdef extern from "cpu/kernels.h" nogil:
    enum:
        BO_CACHE_LINE, BO_MAX_LANES, BO_MAX_DIMS, BO_MASK_CHUNK

    ctypedef enum bo_dtype:
        BO_FLOAT16, BO_BFLOAT16, BO_FLOAT32, BO_FLOAT64, BO_INT8, BO_INT16, BO_INT32, BO_INT64

    ctypedef struct bo_stream:
        uint64_t seed, threshold
        uint32_t stream, step

    ctypedef struct bo_index_map:
        int ndim
        int64_t run, origin, runs
        int64_t shape[BO_MAX_DIMS]
        int64_t strides[BO_MAX_DIMS]
        const int64_t *sample_ids
        const int64_t *offsets
        const int64_t *starts

    ctypedef enum bo_elementwise_op:
        BO_SCALE, BO_AFFINE, BO_ADD, BO_BOOLS

    ctypedef void (*bo_apply)(const bo_elementwise *, int64_t, int64_t, const uint64_t *) noexcept nogil

    ctypedef struct bo_elementwise:
        bo_elementwise_op op
        bo_apply apply
        int64_t itemsize, bias_period
        bint streams
        const void *x
        const void *residual
        const void *bias
        void *out
        double scale, shift, dropped

    ctypedef struct bo_mask_view:
        const uint64_t *bits
        int ndim
        int64_t shape[BO_MAX_DIMS]
        int64_t strides[BO_MAX_DIMS]
        int64_t tiles

    ctypedef struct bo_axis:
        int64_t size, outputs, kernel, stride, dilation, before, after
        bint adaptive

    ctypedef enum bo_pool_op:
        BO_MAX, BO_ARGMAX, BO_AVERAGE, BO_LP, BO_MAX_GRAD, BO_AVERAGE_GRAD, BO_LP_GRAD

    ctypedef struct bo_pool:
        bo_pool_op op
        bo_dtype dtype
        int64_t outer, inner, tiles, scratch_bytes, itemsize
        bo_axis axes[3]
        bint counts_padding, streams
        double divisor, power
        uint64_t sign_flip
        const void *src
        const void *input
        void *dst
        void *taps
        void *norms
        int tap_bytes
        double work

    ctypedef struct bo_unpool:
        int64_t few, many, inner, itemsize
        const int64_t *indices
        const void *src
        void *dst
        bint gathers

    ctypedef struct bo_typed_kernels:
        bo_apply apply_bits
        void (*pool)(const bo_pool *, int64_t, int64_t, void *) noexcept nogil
        void (*add_rows)(void *, const void *, int64_t, int64_t, int64_t, double) noexcept nogil

    ctypedef struct bo_kernels:
        const char *name
        void (*draw)(const bo_stream *, const bo_index_map *, int64_t, int64_t, const bo_elementwise *,
                     uint8_t *) noexcept nogil
        bint (*plan_view)(bo_mask_view *) noexcept nogil
        void (*apply_view)(const bo_mask_view *, const bo_elementwise *, int64_t, int64_t) noexcept nogil
        void (*pack_bools)(const uint8_t *, int64_t, uint8_t *) noexcept nogil
        bo_apply unpack_bools
        const bo_typed_kernels *typed[8]

    const bo_kernels *bo_available_kernels(int index)
    void bo_plan_pool(bo_pool *job, int threads)
    void bo_flat_indices(const bo_pool *job, const int64_t *pitch, int64_t *indices, int64_t, int64_t)
    void bo_unpool_rows(const bo_unpool *job, int64_t begin, int64_t end)
