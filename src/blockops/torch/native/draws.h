/* The switch, and a log of recent random draws.

   A checkpoint restores the generator and repeats its forward code during backward. The repeat must get its
   mask from the same source, PyTorch or blockops, even if the switch has been flipped since. So each draw is
   logged under the generator's state, and a draw during backward looks that state up. */
#ifndef BO_TORCH_DRAWS_H
#define BO_TORCH_DRAWS_H

#include <Python.h>
#include <stdatomic.h>

#include "shim.h"

/* The bits of the switch, as in _overrides.py. */
enum { DROPOUT_IS_ON = 1, POOLING_IS_ON = 2, ATTENTION_IS_ON = 4 };
static _Atomic unsigned setting;

typedef enum {
    BY_PYTORCH,
    BY_BLOCKOPS,
    BY_OUR_ATTENTION, /* blockops' mask, inside our attention and not in `bernoulli_` */
    UNMATCHED         /* a recomputation that cannot be given its forward pass's mask */
} mask_source;

static const char unmatched_message[] =
    "blockops cannot give this recomputation the random mask of its forward pass, so the gradient would be "
    "wrong. The usual causes: the checkpoint does not restore the generator (preserve_rng_state=False, or a "
    "generator of your own); another thread draws from the same generator; a selective checkpoint saves a "
    "random operator; the forward pass came before the first enable(); a later forward pass used the same "
    "seed under another setting; a compiled region has a memory budget of exactly 0. To draw a new mask "
    "during backward on purpose, draw it under torch.no_grad(), or pass a seed.";

/* PyTorch's objects, which _native.py passes in. */
static PyObject *default_generator, *current_node, *next_node_number;
static PyObject *get_state_name, *data_ptr_name, *compiled_autograd_name, *compiled_region_name;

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

/* Autograd numbers the nodes that each thread makes, from 0. */
static uint64_t count_own_nodes(void) { return take_number(PyObject_CallNoArgs(next_node_number)); }

/* Compiled autograd runs a backward pass without its nodes. Its module is loaded only where it is used. */
static bool is_in_compiled_autograd(void)
{
    PyObject *module = PyDict_GetItem(PyImport_GetModuleDict(), compiled_autograd_name);
    PyObject *flag = module ? PyDict_GetItem(PyModule_GetDict(module), compiled_region_name) : NULL;
    return flag == Py_True;
}

/* The node that backward is running, or 0 if that is not known. Outside backward this is false. */
static bool find_running_node(uint64_t *number)
{
    PyObject *node = PyObject_CallNoArgs(current_node);
    const bool is_running = node && node != Py_None;
    *number = is_running ? take_number(PyObject_CallMethod(node, "_sequence_nr", NULL)) : 0;
    Py_XDECREF(node);
    return !PyErr_Occurred() && (is_running || is_in_compiled_autograd());
}

/* ---- The switch ---- */

static _Atomic uint64_t flips;
/* If a thread has made 40 nodes when it sees a flip, its nodes from number 40 on are of the new setting. */
static _Thread_local uint64_t known_flips, first_node_after_flip;

static void notice_flips(void)
{
    if (known_flips == flips) return;
    known_flips = flips;
    first_node_after_flip = count_own_nodes();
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
    uint64_t first_node_after_repeat; /* 0 until its own thread's backward has repeated it */
    uint64_t seed;                    /* 0 until blockops has drawn one */
    uint32_t thread;
    uint8_t source; /* a mask_source */
    bool is_bool;
} draws[LOGGED_DRAWS];
static uint64_t draw_count, newest_in_bucket[BUCKETS]; /* draws are numbered from 1 */
static atomic_flag is_log_busy = ATOMIC_FLAG_INIT;     /* a free-threaded Python has no GIL to hold */

static uint32_t this_thread(void) { return (uint32_t)mix(0, PyThread_get_thread_ident()); }

static void log_draw(uint64_t key, mask_source source, bool is_bool)
{
    uint64_t *newest = &newest_in_bucket[key % BUCKETS];
    draws[++draw_count % LOGGED_DRAWS] =
        (struct draw){key, *newest, first_node_after_flip, 0, 0, this_thread(), source, is_bool};
    *newest = draw_count;
}

/* The newest draw with this key, starting from draw `number`. */
static struct draw *find_draw(uint64_t key, uint64_t number)
{
    while (number && number + LOGGED_DRAWS > draw_count) {
        struct draw *draw = &draws[number % LOGGED_DRAWS];
        if (draw->key == key) return draw;
        number = draw->earlier_in_bucket;
    }
    return NULL;
}

/* ---- Choosing ---- */

/* The nodes that this thread had made at its first draw since it last recomputed. */
static _Thread_local uint64_t nodes_at_first_draw = UINT64_MAX;
static _Thread_local bool has_recomputed = true;

/* `node` is running, in a thread that has made `own_nodes`. A higher number is another thread's. */
static mask_source repeat_draw(struct draw *newest, uint64_t node, uint64_t own_nodes)
{
    const bool is_own_node = node < own_nodes, is_own_draw = newest->thread == this_thread();
    /* The node is of this thread's forward pass, so another thread drew where that pass should have. */
    if (!is_own_draw && is_own_node && node + 1 >= nodes_at_first_draw) return UNMATCHED;
    /* After reseeding, several forward passes share a key. Unless the node was made under the newest one's
       setting, all that it might belong to must agree. */
    const bool is_newest = is_own_draw && is_own_node && node >= newest->first_node_after_flip;
    for (const struct draw *draw = newest; draw && !is_newest;
         draw = find_draw(draw->key, draw->earlier_in_bucket)) {
        const bool had_ended = is_own_node && draw->thread == this_thread() &&
                               draw->first_node_after_repeat && node >= draw->first_node_after_repeat;
        if (draw->source != newest->source && !had_ended) return UNMATCHED;
    }
    if (is_own_draw) newest->first_node_after_repeat = own_nodes;
    return newest->source;
}

typedef struct {
    uint64_t signature; /* tells this call from others that might find the generator in the same state */
    mask_source wanted;
    bool is_bool, is_explicit, is_compiled;
} draw_request;

static uint64_t mask_signature(int64_t size, value keep_probability)
{
    return mix(mix(1, (uint64_t)size), keep_probability);
}

/* For a draw during backward that is not in the log. */
static mask_source source_of_unlogged(draw_request request, uint64_t node)
{
    const bool is_of_this_setting = node >= first_node_after_flip;
    if (request.wanted == BY_PYTORCH && is_of_this_setting) return BY_PYTORCH;
    /* A recomputation turns gradients on, though a compiled graph hides that. */
    if (aoti_torch_grad_mode_is_enabled() || request.is_compiled) return UNMATCHED;
    /* It is a new draw, or it repeats one from before the log began, which was PyTorch's. */
    const bool may_predate_log = !is_of_this_setting && !request.is_explicit && draw_count < LOGGED_DRAWS;
    return may_predate_log ? BY_PYTORCH : request.wanted;
}

static _Thread_local struct draw *chosen_draw;

/* Call it with the GIL, just before drawing. */
static mask_source choose_source(PyObject *generator, draw_request request)
{
    uint64_t node = 0;
    const uint64_t key = mix(hash_state(generator), request.signature);
    const bool is_backward = !PyErr_Occurred() && find_running_node(&node);
    const uint64_t own_nodes = PyErr_Occurred() ? 0 : count_own_nodes();
    if (!PyErr_Occurred()) notice_flips();
    if (PyErr_Occurred()) return UNMATCHED;
    if (!is_backward && has_recomputed) nodes_at_first_draw = own_nodes;
    has_recomputed = is_backward;

    while (atomic_flag_test_and_set(&is_log_busy)) continue;
    struct draw *forward = is_backward ? find_draw(key, newest_in_bucket[key % BUCKETS]) : NULL;
    mask_source source = request.wanted;
    /* A selective checkpoint has skipped `native_dropout`, whose mask is bools, and this is the next call.
       The other way round is in order, as a compiler turns `dropout` into that operator. */
    if (forward && forward->is_bool && !request.is_bool) source = UNMATCHED;
    else if (forward) source = repeat_draw(forward, node, own_nodes);
    else if (is_backward) source = source_of_unlogged(request, node);
    if (!forward && source != UNMATCHED) log_draw(key, source, request.is_bool);
    chosen_draw = forward ? forward : &draws[draw_count % LOGGED_DRAWS];
    atomic_flag_clear(&is_log_busy);
    return source;
}

/* Another thread may draw between the choice and our own draw, so a repeat takes the logged seed. */
static uint64_t seed_for_choice(uint64_t drawn)
{
    if (!chosen_draw->seed) chosen_draw->seed = drawn;
    return chosen_draw->seed;
}

#endif
