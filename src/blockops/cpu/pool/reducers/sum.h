/* The mean, and the sums that make the gradients of means and extrema. */
#ifndef BO_POOL_SUM_H
#define BO_POOL_SUM_H

#include "pool/reducers/reducer.h"

BO_INLINE partial add(partial so_far, partial later)
{
    return (partial){so_far.value + later.value, so_far.tag};
}

BO_INLINE vec divide(const constants *c, partial all, const result_context *result)
{
    return c->multiplies ? all.value * c->inverse : all.value / result->divisor;
}

BO_INLINE vec by_weight(const constants *c BO_UNUSED, vec grad, const tap_context *tap)
{
    return grad * ((vec)tap->column_label * (vec)tap->row_label);
}

BO_INLINE vec if_routed_here(const constants *c BO_UNUSED, vec grad, const tap_context *tap)
{
    return zero_unless(int_equal((ivec)tap->extra - tap->row_label, tap->column_label), grad);
}

/* The tag counts the numbers. */
BO_INLINE partial load_number(const constants *c BO_UNUSED, vec value)
{
    const mask is_number = equal(value, value);
    return (partial){zero_unless(is_number, value), (ivec)zero_unless(is_number, (vec)int_splat(1))};
}

BO_INLINE partial add_both(partial so_far, partial later)
{
    return (partial){so_far.value + later.value, add_tags(so_far.tag, later.tag)};
}

BO_INLINE vec divide_by_count(const constants *c, partial all, const result_context *result)
{
    /* Only AVX-512 converts 64-bit integers, but a small one can be read as the end of a large float. */
    const vec count =
        BY_WIDTH(__builtin_convertvector(all.tag, vec), (vec)(all.tag | (ivec)splat(0x1p52)) - 0x1p52);
    const vec divisor = c->fixed_divisor  ? splat(c->fixed_divisor)
                        : c->adds_padding ? count + (result->divisor - result->inputs)
                                          : count;
    return choose(int_equal(all.tag, int_splat(0)), splat(c->if_empty), all.value / divisor);
}

#define SUM .load = load_plain, .combine = add

/* Also its own gradient, if all windows have one divisor. */
static const reducer mean = {
    {.is_sum = true, .is_separable = true, .divides = true, .tap_work = 1}, SUM, .finish = divide};

static const reducer nanmean = {{.is_sum = true,
                                 .is_separable = true,
                                 .divides = true,
                                 .sums_tags = true,
                                 .counts_numbers = true,
                                 .tap_work = 1},
                                .load = load_number,
                                .combine = add_both,
                                .finish = divide_by_count};

static const reducer weighted = {
    {.is_sum = true, .is_separable = true, .divides = true, .labels = BO_WEIGHTS, .tap_work = 1},
    SUM,
    .finish = finish_plain,
    .weigh = by_weight};

static const reducer routed = {{.is_sum = true, .labels = BO_ROUTES, .tap_work = 1},
                               SUM,
                               .finish = finish_plain,
                               .weigh = if_routed_here,
                               .extra_bytes = 1};

#endif
