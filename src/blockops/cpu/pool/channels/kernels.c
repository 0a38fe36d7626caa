/* The channels method's loops. Compiled once for each target (BO_TARGET) and float type (BO_DTYPE). */
#include "pool/channels/kernels.h"
#include "pool/channels/fold.h"
#include "pool/channels/planes.h"
#include "pool/channels/scan.h"
#include "pool/reducers/lp.h"

/* Each loop is (kind, stage, vectors), and the better come first. Each adds to the build, so float32 alone
   has the unrolled ones and the widest. */
// clang-format off
enum { NARROW = BO_SQUARE / LANES, BROAD = NARROW > 2 ? NARROW : 2 * NARROW, WIDE = NARROW > 4 ? NARROW : 4 };
#if defined(BO_DTYPE_float32)
#define IF_FLOAT32(...) __VA_ARGS__
#else
#define IF_FLOAT32(...)
#endif
#if VECTOR_BYTES == 64
#define IF_WIDEST(...) __VA_ARGS__
#else
#define IF_WIDEST(...)
#endif
#if VECTOR_BYTES >= 32
#define IF_BROAD(...) __VA_ARGS__
#else
#define IF_BROAD(...)
#endif

#define RARE(X, name, kind, stage) \
    IF_FLOAT32(IF_WIDEST(X(name, kind, stage, BROAD))) X(name, kind, stage, NARROW)
#define ANY(X, name, kind, stage) IF_FLOAT32(IF_BROAD(X(name, kind, stage, WIDE))) RARE(X, name, kind, stage)
#define ALL(X, name, kind, stage) IF_FLOAT32(X(name, FEW, stage, BROAD)) ANY(X, name, kind, stage)
#define FOLDS(SIZES, X, name) \
    SIZES(X, name, FOLD, WHOLE) SIZES(X, name, FOLD, FIRST) SIZES(X, name, FOLD, LAST)
#define SCANS(SIZES, X, name) SIZES(X, name, SCAN, FIRST) SIZES(X, name, SCAN, LAST)

#define QUICK_MAX_LOOPS(X, name) SCANS(ANY, X, name) FOLDS(ALL, X, name)
#define QUICK_ARGMAX_LOOPS(X, name) SCANS(RARE, X, name) FOLDS(ALL, X, name)
#define EXTREMUM_LOOPS(X, name) SCANS(RARE, X, name) FOLDS(RARE, X, name)
#define NANMAX_LOOPS(X, name) SCANS(RARE, X, name) FOLDS(ALL, X, name)
#define MEAN_LOOPS(X, name) SCANS(ANY, X, name) FOLDS(ALL, X, name)
#define NANMEAN_LOOPS(X, name) FOLDS(ALL, X, name)
#define WEIGHTED_LOOPS(X, name) RARE(X, name, FOLD, WHOLE)
#define LP_LOOPS(X, name) X(name, FOLD, WHOLE, NARROW)
#define ROUTED_LOOPS(X, name) ALL(X, name, FOLD, WHOLE)

#define RUN_FEW(f) fold_few(fold, f, lines, end)
#define RUN_FOLD(f) fold_any(fold, f, lines, end)
#define RUN_SCAN(f) scan_lines(fold, f, lines, end)
#define DEFINE_LOOP(name, kind, stage, vectors) \
    static bool name##_##kind##_##stage##_##vectors(const bo_fold *fold, const bo_extent *lines, \
                                                    const bo_extent *end) \
    { \
        return RUN_##kind(((form){&name, BO_##stage, vectors, 0, 0})); \
    }
#define LIST_LOOP(name, kind, stage, vectors) \
    {name##_##kind##_##stage##_##vectors, BO_##kind, BO_##stage, vectors * LANES},
#define DEFINE_LOOPS(name, LOOPS) \
    LOOPS(DEFINE_LOOP, name) static const bo_channel_loop name##_loops[] = {LOOPS(LIST_LOOP, name){0}};

#define CHOICE(name) .first_choice = name##_loops, .count = sizeof name##_loops / sizeof *name##_loops - 1

DEFINE_LOOPS(max, EXTREMUM_LOOPS)
DEFINE_LOOPS(argmax, EXTREMUM_LOOPS)
DEFINE_LOOPS(mean, MEAN_LOOPS)
DEFINE_LOOPS(weighted, WEIGHTED_LOOPS)
DEFINE_LOOPS(routed, ROUTED_LOOPS)
DEFINE_LOOPS(lp, LP_LOOPS)
DEFINE_LOOPS(quick_lp, LP_LOOPS)
DEFINE_LOOPS(lp_gradient, LP_LOOPS)
DEFINE_LOOPS(quick_lp_gradient, LP_LOOPS)
IF_FLOAT32(DEFINE_LOOPS(quick_max, QUICK_MAX_LOOPS) DEFINE_LOOPS(quick_argmax, QUICK_ARGMAX_LOOPS))
#if defined(BO_DTYPE_float32) || defined(BO_DTYPE_float64)
DEFINE_LOOPS(nanmax, NANMAX_LOOPS)
DEFINE_LOOPS(nanmean, NANMEAN_LOOPS)
#define SKIPPING_LOOPS .nanmax = {CHOICE(nanmax)}, .nanmean = {CHOICE(nanmean)},
#else
#define SKIPPING_LOOPS
#endif

const bo_channel_kernels CHANNELS = {
#if defined(BO_DTYPE_float32)
    .max = {CHOICE(quick_max), max_loops},
    .argmax = {CHOICE(quick_argmax), argmax_loops},
#else
    .max = {CHOICE(max)},
    .argmax = {CHOICE(argmax)},
#endif
    .min = {CHOICE(max)},
    .argmin = {CHOICE(argmax)},
    .mean = {CHOICE(mean)},
    .weighted = {CHOICE(weighted)},
    .routed = {CHOICE(routed)},
    .lp = {CHOICE(quick_lp), lp_loops, is_euclidean},
    .lp_gradient = {CHOICE(quick_lp_gradient), lp_gradient_loops, is_euclidean},
    SKIPPING_LOOPS
    .values_in = planes_in,
    .values_out = planes_out,
    .tags_in = tags_in,
    .tags_out = tags_out,
    .wide_tags_out = wide_tags_out,
};
// clang-format on
