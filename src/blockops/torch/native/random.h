/* The kernels that use PyTorch's generators: our seed, and `bernoulli_`, which draws every mask of PyTorch's
   dropout, channel and alpha dropout, and stochastic depth. */
#include "call.h"
#include "draws.h"
#include "marks.h"

enum { PROBABILITY_IS_TENSOR = 1 };

static outcome require_match(call *c, mask_source source)
{
    return source == UNMATCHED ? c->cause = unmatched_message, FAILED : DONE;
}

static outcome choose_for_default_generator(call *c, draw_request request, mask_source *source)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    *source = choose_source(default_generator, request);
    const bool has_raised = PyErr_Occurred();
    PyErr_Clear();
    PyGILState_Release(state);
    if (has_raised) return c->cause = "blockops could not read the state of PyTorch's generator", FAILED;
    return require_match(c, *source);
}

/* Only the dispatcher can turn a generator's handle into its Python object. */
static outcome choose_for_generator(call *c, handle generator, draw_request request, mask_source *source)
{
    value stack[3] = {0, request.signature, request.wanted};
    TRY_TORCH(torch_new_generator_handle(generator, (handle *)stack));
    TRY_TORCH(torch_call_dispatcher("blockops::choose_source", "", stack, SHIM_VERSION));
    return require_match(c, *source = (mask_source)stack[0]);
}

/* What `torch.randint(2**63 - 1, ())` gives, after the choice of a source. `generator` may be NULL. */
static outcome draw_seed(call *c, handle *generator, tensor *seed)
{
    handle *made = own(c);
    int32_t cpu = aoti_torch_device_type_cpu();
    TRY_TORCH(aoti_torch_cpu_randint_generator(INT64_MAX, NULL, 0, generator, &torch_dtypes[BO_INT64], NULL,
                                               &cpu, -1, NULL, made));
    TRY(write_tensor(c, *made, seed));
    *(uint64_t *)seed->t.data = seed_for_choice(*(uint64_t *)seed->t.data);
    return DONE;
}

/* The mask is ours under any setting, so the log serves only to refuse a recomputation that has no match. */
static outcome own_seed(call *c)
{
    enum { TOKEN, MASK_SIZE, IS_COMPILED };
    const draw_request request = {mix(2, c->arguments[MASK_SIZE]), BY_BLOCKOPS, .is_explicit = true,
                                  .is_compiled = c->arguments[IS_COMPILED]};
    mask_source ignored;
    tensor seed;
    TRY(choose_for_default_generator(c, request, &ignored));
    TRY(draw_seed(c, NULL, &seed));
    return give(c, seed.source);
}

/* Keras passes a tensor that is full of one number. Our masks have one probability, so others are refused. */
static outcome read_uniform_probability(call *c, const tensor *mask, double *keep)
{
    tensor given, first, widened;
    TRY(read_tensor(c, c->arguments[1], &given));
    REQUIRE(is_float(&given) && has_usual_layout(&given), NULL);
    REQUIRE(!given.t.ndim || has_shape(&given, mask->t.ndim, mask->t.shape), NULL);
    const size_t size = itemsize(&given);
    REQUIRE(!memcmp(given.t.data, (char *)given.t.data + size, (size_t)(given.size - 1) * size), NULL);
    TRY(allocate(c, given.t.dtype, 0, NULL, NULL, &first));
    TRY(allocate(c, BO_FLOAT64, 0, NULL, NULL, &widened));
    memcpy(first.t.data, given.t.data, size);
    TRY(copy(c, widened.source, first.source));
    return memcpy(keep, widened.t.data, sizeof *keep), DONE;
}

/* Fills the first argument with ones and zeros. It draws nothing unless it takes the call. */
static outcome fill_mask(call *c, handle *generator)
{
    double keep = as_double(c->arguments[1]);
    tensor y, seed;
    TRY(write_tensor(c, (handle)c->arguments[0], &y));
    REQUIRE(y.size && (is_float(&y) || y.t.dtype == BO_BOOL), NULL);
    for (int axis = 0; axis < y.t.ndim; axis++) REQUIRE(y.steps[axis] || y.t.shape[axis] == 1, NULL);
    if (c->variant & PROBABILITY_IS_TENSOR) TRY(read_uniform_probability(c, &y, &keep));
    REQUIRE(keep >= 0 && keep <= 1, NULL);
    TRY(draw_seed(c, generator, &seed));
    const bo_mask mask = {.key.seed = *(uint64_t *)seed.t.data, .p = 1 - keep};
    if (has_usual_layout(&y)) ask_for_huge_pages(&y);
    if (y.t.dtype == BO_BOOL) return library_outcome(c, bo->draw_bools(&mask, &y.t, &uninterrupted_threads));

    static const int64_t no_strides[BO_MAX_DIMS];
    static union {
        uint16_t bits;
        float single;
        double twice;
    } one[] = {[BO_FLOAT16].bits = 0x3C00,
               [BO_BFLOAT16].bits = 0x3F80,
               [BO_FLOAT32].single = 1,
               [BO_FLOAT64].twice = 1};
    const bo_tensor ones = {&one[y.t.dtype], y.t.dtype, y.t.ndim, y.t.shape, no_strides, false};
    const bo_rule unscaled = {.formula = BO_SCALE, .scale = 1};
    return library_outcome(c, bo->dropout(&mask, &unscaled, &ones, &y.t, NULL, &uninterrupted_threads));
}

static outcome aten_bernoulli(call *c)
{
    const handle mask = (handle)c->arguments[0];
    const bool is_tensor = c->variant & PROBABILITY_IS_TENSOR;
    handle *generator = (handle *)c->arguments[2];
    int64_t size;
    int32_t dtype;
    mask_source source;
    TRY_TORCH(aoti_torch_get_numel(mask, &size));
    TRY_TORCH(aoti_torch_get_dtype(mask, &dtype));
    const draw_request request = {mask_signature(size, is_tensor ? 0 : c->arguments[1]),
                                  .is_bool = dtype == torch_dtypes[BO_BOOL],
                                  .wanted = setting & DROPOUT_IS_ON ? BY_BLOCKOPS : BY_PYTORCH};
    TRY(generator ? choose_for_generator(c, *generator, request, &source)
                  : choose_for_default_generator(c, request, &source));
    const outcome ours = source == BY_PYTORCH ? REFUSED : fill_mask(c, generator);
    if (source != BY_PYTORCH) leave_mark(ours == REFUSED ? LEFT_AS_UNUSUAL : TAKEN);
    if (ours != REFUSED) TRY(ours);
    else if (is_tensor) TRY_TORCH(aoti_torch_cpu_bernoulli__Tensor(mask, (handle)c->arguments[1], generator));
    else TRY_TORCH(aoti_torch_cpu_bernoulli__float(mask, as_double(c->arguments[1]), generator));
    return give(c, mask);
}
