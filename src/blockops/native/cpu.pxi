# The parts of the library's header that are bound here.

cdef extern from "cpu/blockops.h" nogil:
    enum:
        BO_MAX_DIMS, BO_MAX_POOLED_AXES, BO_WHOLE_AXIS
    const int64_t BO_MAX_ELEMENTS
    ctypedef bint c_bool "bool"

    ctypedef enum bo_status:
        BO_OK, BO_BAD_VALUE, BO_BAD_TYPE, BO_NO_MEMORY
    const char *bo_last_error()

    ctypedef enum bo_dtype:
        BO_FLOAT16, BO_BFLOAT16, BO_FLOAT32, BO_FLOAT64, BO_INT8, BO_INT16, BO_INT32, BO_INT64
        BO_UINT8, BO_UINT16, BO_UINT32, BO_UINT64, BO_BOOL
    ctypedef struct bo_tensor:
        void *data
        bo_dtype dtype
        int32_t ndim
        const int64_t *shape
        const int64_t *strides
        bint is_swapped
    ctypedef struct bo_ranking:
        int32_t count
        uint8_t axes[BO_MAX_DIMS]
    void bo_rank_axes(const bo_tensor *, bo_ranking *)
    void bo_lay_out(const bo_ranking *, const bo_tensor *, int64_t *)

    ctypedef void (*bo_task)(void *, int32_t) noexcept nogil
    ctypedef struct bo_executor:
        void *context
        int32_t (*threads)(void *, double) noexcept nogil
        void (*parallel_for)(void *, int32_t, bo_task, void *) noexcept nogil
        c_bool (*is_interrupted)(void *) noexcept nogil

    ctypedef struct bo_key:
        uint64_t seed
        uint32_t stream, step
    ctypedef struct bo_mask:
        bo_key key
        double p
        int32_t noise_ndim, shard_ndim
        const int64_t *noise_shape
        const uint64_t *shard_shape
        const uint64_t *shard_origin
        const int64_t *sample_ids
        int64_t sample_count
    ctypedef enum bo_formula:
        BO_SCALE, BO_AFFINE, BO_ADD
    ctypedef struct bo_rule:
        bo_formula formula
        double scale, shift, dropped
        const bo_tensor *residual
        const bo_tensor *bias
    bo_rule make_scaling_rule "bo_scaling_rule"(double) noexcept
    bo_rule make_alpha_rule "bo_alpha_rule"(double) noexcept
    bo_status bo_check_mask(const bo_mask *, int32_t, const int64_t *)
    bo_status bo_dropout(const bo_mask *, const bo_rule *, const bo_tensor *, const bo_tensor *,
                         const bo_tensor *, const bo_executor *)
    bo_status bo_draw_bools(const bo_mask *, const bo_tensor *, const bo_executor *)
    bo_status bo_draw_packed(const bo_mask *, int32_t, const int64_t *, uint8_t *, const bo_executor *)
    bo_status bo_apply_bools(const bo_tensor *, const bo_rule *, const bo_tensor *, const bo_tensor *,
                             const bo_executor *)
    bo_status bo_apply_packed(const uint8_t *, const bo_rule *, const bo_tensor *, const bo_tensor *,
                              const bo_executor *)

    ctypedef enum bo_padding:
        BO_EXPLICIT, BO_SAME, BO_SAME_LOWER
    ctypedef struct bo_window:
        int64_t kernel, stride, dilation
        bo_padding padding
        int64_t before, after
        bint ceil_mode
    ctypedef struct bo_axis:
        int64_t size, outputs, kernel, stride, dilation, before, after
        bint adaptive
    ctypedef struct bo_geometry:
        int32_t ndim, first_axis, rank
        bo_axis axes[BO_MAX_POOLED_AXES]
        int64_t input_shape[BO_MAX_DIMS]
        int64_t output_shape[BO_MAX_DIMS]
    ctypedef struct bo_pooled_shape:
        int32_t ndim, first_axis, rank
        const int64_t *shape
    ctypedef struct bo_span:
        int64_t begin, end
    bo_status bo_window_geometry(bo_geometry *, bo_pooled_shape, const bo_window *)
    bo_status bo_adaptive_geometry(bo_geometry *, bo_pooled_shape, const int64_t *)
    bo_status bo_restore_geometry(bo_geometry *, bo_pooled_shape, const bo_axis *)
    bo_span bo_window_span(const bo_axis *, int64_t)
    bo_span bo_windows_over(const bo_axis *, bo_span)
    bo_span bo_inputs_under(const bo_axis *, bo_span)
    bo_axis bo_part_of_axis(const bo_axis *, bo_span)
    bo_status bo_argmax_dtype(const bo_geometry *, bo_dtype *)
    bo_status bo_dtype_for_taps(int64_t, bo_dtype *)
    void bo_lay_out_pooled(const bo_geometry *, const bo_ranking *, const bo_tensor *, int64_t *)
    void bo_pooling_order(const bo_geometry *, const bo_ranking *, uint8_t *)

    ctypedef enum bo_reduction:
        BO_MAX, BO_MIN, BO_MEAN, BO_SUM, BO_LP, BO_VAR, BO_STD, BO_COUNT, BO_MEDIAN, BO_MODE
        BO_FIRST, BO_LAST, BO_REDUCTIONS
    ctypedef struct bo_gaps:
        int64_t min_count
        bint has_nodata
        uint64_t integer_nodata
        double nodata, missing
    ctypedef struct bo_masked:
        const bo_tensor *values
        const bo_tensor *mask
    ctypedef struct bo_pooling:
        bo_reduction reduction
        bint counts_padding
        double divisor, power
        bint skips_nan, gives_floats
        double ddof
        bo_gaps gaps
    bo_dtype bo_pooled_dtype(bo_reduction, bo_dtype)
    ctypedef enum bo_move:
        BO_PLACE, BO_GATHER
    bo_status bo_pool(const bo_geometry *, const bo_pooling *, const bo_tensor *, const bo_tensor *,
                      const bo_tensor *, const bo_executor *)
    bo_status bo_pool_backward(const bo_geometry *, const bo_pooling *, const bo_tensor *, const bo_tensor *,
                               const bo_tensor *, const bo_executor *)
    bo_status bo_block_reduce(const int64_t *, const bo_pooling *, bo_masked, bo_masked, const bo_executor *)
    bo_status bo_moving_reduce(const int64_t *, const int64_t *, const bo_pooling *, bo_masked, bo_masked,
                               const bo_executor *)
    bo_status bo_flat_indices(const bo_geometry *, const bo_tensor *, const bo_tensor *, const bo_executor *)
    bo_status bo_unpool(bo_move, int32_t, int32_t, const bo_tensor *, const bo_tensor *, const bo_tensor *,
                        const bo_executor *)

    bo_status bo_gaussian_dropout(const bo_mask *, const bo_tensor *, const bo_tensor *, const bo_executor *)
    bo_status bo_gaussian_noise(const bo_mask *, double, const bo_tensor *, const bo_tensor *,
                                const bo_executor *)
    bo_status bo_check_drop_block(const bo_mask *, bo_pooled_shape, const int64_t *)
    bo_status bo_drop_block(const bo_mask *, int32_t, int32_t, const int64_t *, const bo_tensor *,
                            const bo_tensor *, const bo_executor *)

    ctypedef struct bo_sequences:
        int64_t count
        const int64_t *lengths
        const uint8_t *mask
        const int64_t *offsets
    bo_status bo_check_sequences(const bo_sequences *, int32_t, const int64_t *, bo_dtype *)
    bo_status bo_pool_sequences(const bo_sequences *, const bo_pooling *, const bo_tensor *,
                                const bo_tensor *, const bo_tensor *, const bo_executor *)
    bo_status bo_pool_sequences_backward(const bo_sequences *, bo_reduction, const bo_tensor *,
                                         const bo_tensor *, const bo_tensor *, const bo_executor *)

    ctypedef struct bo_blocks:
        int64_t count
        const int64_t *rows
        const int64_t *lengths
        const int64_t *features
    ctypedef struct bo_runs:
        int64_t count
        const int64_t *offsets
        const int64_t *starts
    ctypedef struct bo_block_windows:
        bo_blocks blocks
        int64_t kernel, stride
    bo_status bo_check_blocks(const bo_blocks *)
    bo_status bo_drop_runs(bo_key, double, const bo_runs *, const bo_rule *, const bo_tensor *,
                           const bo_tensor *, const bo_executor *)
    int64_t bo_pooled_length(int64_t, int64_t, int64_t)
    bo_status bo_pool_blocks(const bo_block_windows *, const bo_tensor *, const bo_tensor *,
                             const bo_tensor *, const bo_executor *)
    bo_status bo_pool_blocks_backward(const bo_block_windows *, const bo_tensor *, const bo_tensor *,
                                      const bo_tensor *, const bo_executor *)
    bo_status bo_sum_block_rows(const bo_blocks *, const bo_tensor *, const bo_tensor *, const bo_tensor *,
                                bint, const bo_executor *)
    void bo_join_pieces(int64_t, const void **, const int64_t *, void *, const bo_executor *)

    ctypedef enum bo_setting:
        BO_ISA, BO_FORCED_METHOD, BO_WORK_PER_SHARE, BO_UNCACHED_BYTES
    ctypedef struct bo_trace:
        const char *method
        uint64_t loops_listed, loops_run
        int64_t temporary_bytes
        int32_t shares
    const char *bo_isa_name(int32_t)
    const char *bo_method_name(int32_t)
    int64_t bo_get_setting(bo_setting)
    bo_status bo_set_setting(bo_setting, int64_t)
    bo_trace bo_take_trace()

    const char bo_functions

cdef extern from "cpu/runtime/float_mode.h" nogil:
    ctypedef struct bo_float_mode:
        pass
    bo_float_mode bo_enter_default_mode()
    void bo_leave_default_mode(bo_float_mode)

MAX_ELEMENTS = BO_MAX_ELEMENTS
MAX, MIN, MEAN, SUM, LP = BO_MAX, BO_MIN, BO_MEAN, BO_SUM, BO_LP
VAR, STD, COUNT, MEDIAN, MODE, FIRST, LAST = BO_VAR, BO_STD, BO_COUNT, BO_MEDIAN, BO_MODE, BO_FIRST, BO_LAST
FUNCTIONS = PyCapsule_New(<void *>&bo_functions, "blockops._kernels.FUNCTIONS", NULL)

cdef dict ERRORS = {BO_BAD_VALUE: ValueError, BO_BAD_TYPE: TypeError, BO_NO_MEMORY: MemoryError}


cdef inline bo_rule in_default_mode(bo_rule (*make)(double) noexcept nogil, double p) noexcept:
    """Another rounding mode would change the last bits of the rule's constants."""
    cdef bo_float_mode mode = bo_enter_default_mode()
    cdef bo_rule rule = make(p)
    bo_leave_default_mode(mode)
    return rule


cdef inline bo_rule bo_scaling_rule(double p) noexcept:
    return in_default_mode(make_scaling_rule, p)


cdef inline bo_rule bo_alpha_rule(double p) noexcept:
    return in_default_mode(make_alpha_rule, p)


cdef inline int check(bo_status status) except -1:
    if PyErr_Occurred():  # a signal's handler has raised during the call
        return -1
    if status != BO_OK:
        raise ERRORS[status](bo_last_error().decode())
    return 0


cdef int require(bint condition, str problem) except -1:
    if not condition:
        raise ValueError(problem)
    return 0
