/* The switch, and a log of recent random draws.

   A checkpoint restores the generator and repeats its forward code during backward. The repeat must get its
   mask from the same source, PyTorch or blockops, even if the switch has been flipped since. So each draw is
   logged under the generator's state, and a draw during backward looks that state up. */
#ifndef BO_TORCH_DRAWS_H
#define BO_TORCH_DRAWS_H

#include <Python.h>
#include <stdatomic.h>

#include "shim.h"

/* The bits of the switch, as in _switch.py. */
enum { DROPOUT_IS_ON = 1, POOLING_IS_ON = 2, ATTENTION_IS_ON = 4 };
static _Atomic unsigned setting;

typedef enum {
    BY_PYTORCH,
    BY_BLOCKOPS,
    BY_OUR_ATTENTION, /* it has blockops' mask, and saves other tensors for backward */
    UNMATCHED         /* a recomputation that cannot be given its forward pass's mask */
} mask_source;

static const char unmatched_message[] =
    "blockops cannot give this recomputation the random mask of its forward pass, so the gradient would be "
    "wrong. The usual causes: the checkpoint does not restore the generator (preserve_rng_state=False, or a "
    "generator of your own); another thread draws from the same generator; a selective checkpoint saves a "
    "random operator; the forward pass came before the first enable(); a later forward pass used the same "
    "seed under another setting; a compiled region has a memory budget of exactly 0. To draw a new mask "
    "during backward on purpose, do so under torch.no_grad().";

/* PyTorch's objects, which _native.py passes in. */
static PyObject *default_generator, *current_node, *next_node_number;
static PyObject *get_state_name, *data_ptr_name;

/* ---- Asking Python, with the GIL held. A failure leaves an exception pending. ---- */

static uint64_t take_number(PyObject *number)
{
    const uint64_t taken = number ? PyLong_AsUnsignedLongLong(number) : 0;
    return Py_XDECREF(number), taken;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

/* The state starts with the seed, the position in the current block of numbers, and that block. */
static uint64_t hash_state(PyObject *generator)
{
    PyObject *state = PyObject_CallMethodObjArgs(generator, get_state_name, NULL);
    const uint64_t *words =
        state ? (void *)(uintptr_t)take_number(PyObject_CallMethodObjArgs(state, data_ptr_name, NULL)) : NULL;
    uint64_t hash = 0;
    for (int i = 0; !PyErr_Occurred() && i < 8; i++) hash = mix(hash, words[i]);
    return Py_XDECREF(state), hash;
}

/* Autograd numbers the nodes that a thread makes, in order. Outside backward this is false. */
static bool find_running_node(uint64_t *number)
{
    PyObject *node = PyObject_CallNoArgs(current_node);
    const bool is_running = node && node != Py_None;
    if (is_running) *number = take_number(PyObject_CallMethod(node, "_sequence_nr", NULL));
    return Py_XDECREF(node), is_running;
}

/* ---- The switch ---- */

static _Atomic uint64_t flips;
/* The flips that this thread knows of, and the number of its first node after the latest. */
static _Thread_local uint64_t known_flips, first_node_after_flip;

static void notice_flips(void)
{
    if (known_flips == flips) return;
    known_flips = flips;
    first_node_after_flip = take_number(PyObject_CallNoArgs(next_node_number));
}

static void set_setting(unsigned wanted)
{
    if (atomic_exchange(&setting, wanted) == wanted) return;
    flips++;
    notice_flips();
}

/* ---- The log: a ring, with a chain from the newest draw to the oldest for each bucket of keys ---- */

enum { LOGGED_DRAWS = 1 << 18, BUCKETS = 1 << 15 };

static struct draw {
    uint64_t key, earlier_in_bucket, first_node_after_flip;
    uint32_t thread;
    mask_source source;
} draws[LOGGED_DRAWS];
static uint64_t draw_count, newest_in_bucket[BUCKETS]; /* draws are numbered from 1 */
static atomic_flag is_log_busy = ATOMIC_FLAG_INIT;     /* a free-threaded Python has no GIL to hold */

static uint32_t this_thread(void) { return (uint32_t)mix(0, PyThread_get_thread_ident()); }

static void log_draw(uint64_t key, mask_source source)
{
    uint64_t *newest = &newest_in_bucket[key % BUCKETS];
    draws[++draw_count % LOGGED_DRAWS] =
        (struct draw){key, *newest, first_node_after_flip, this_thread(), source};
    *newest = draw_count;
}

/* The newest draw with this key, starting from draw `number`. */
static const struct draw *find_draw(uint64_t key, uint64_t number)
{
    while (number && number + LOGGED_DRAWS > draw_count) {
        const struct draw *draw = &draws[number % LOGGED_DRAWS];
        if (draw->key == key) return draw;
        number = draw->earlier_in_bucket;
    }
    return NULL;
}

/* After reseeding, several forward passes share a key. A node that was made under the newest one's setting
   takes its source. For an older node they must all agree. */
static mask_source source_for_node(const struct draw *newest, uint64_t node)
{
    if (newest->thread == this_thread() && node >= newest->first_node_after_flip) return newest->source;
    for (const struct draw *draw = newest; draw; draw = find_draw(draw->key, draw->earlier_in_bucket))
        if (draw->source != newest->source) return UNMATCHED;
    return newest->source;
}

typedef struct {
    uint64_t signature; /* tells this call from others that might find the generator in the same state */
    mask_source wanted;
    bool is_compiled;
} draw_request;

static uint64_t mask_signature(int64_t size, value keep_probability)
{
    return mix(mix(1, (uint64_t)size), keep_probability);
}

/* Call it with the GIL, just before drawing. */
static mask_source choose_source(PyObject *generator, draw_request request)
{
    uint64_t node = 0;
    const uint64_t key = mix(hash_state(generator), request.signature);
    const bool is_backward = !PyErr_Occurred() && find_running_node(&node);
    if (!PyErr_Occurred()) notice_flips();
    if (PyErr_Occurred()) return UNMATCHED;

    while (atomic_flag_test_and_set(&is_log_busy)) continue;
    const struct draw *forward = is_backward ? find_draw(key, newest_in_bucket[key % BUCKETS]) : NULL;
    mask_source source = request.wanted;
    if (forward) source = source_for_node(forward, node);
    /* A recomputation turns gradients on, but a compiled graph hides that. */
    else if (is_backward && (aoti_torch_grad_mode_is_enabled() || request.is_compiled)) source = UNMATCHED;
    else {
        /* This is a new draw, or it repeats one from before the log began, which was PyTorch's. */
        if (is_backward && draw_count < LOGGED_DRAWS) source = BY_PYTORCH;
        log_draw(key, source);
    }
    atomic_flag_clear(&is_log_busy);
    return source;
}

#endif
