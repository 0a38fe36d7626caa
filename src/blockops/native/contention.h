/* Notices when threads cost more time than they save. A parallel region ends only when every thread
   has had a core, which beside another busy process can take milliseconds. */
#ifndef BO_NATIVE_CONTENTION_H
#define BO_NATIVE_CONTENTION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* In seconds. Savings absorb stray stalls, and the least of them pays for waking the team. */
#define BO_LEAST_SAVINGS 0.001
#define BO_MOST_SAVINGS 0.02
/* One stall says little, so only stalls that keep coming buy long pauses. */
#define BO_FIRST_PAUSE 0.002
#define BO_PAUSE_GROWTH 4
#define BO_LONGEST_PAUSE 0.5
/* Work that takes so long gains from threads even after a stall. */
#define BO_ALWAYS_THREADED 0x1p28

static _Atomic bool bo_backs_off = true;
static _Atomic double bo_savings = BO_LEAST_SAVINGS, bo_pause_end;
static _Atomic double bo_pause; /* the latest one's length, or 0 once threads have proved themselves */

static inline double bo_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline bool bo_is_contended(double work)
{
    return bo_backs_off && work < BO_ALWAYS_THREADED && bo_seconds() < bo_pause_end;
}

/* The last two arguments are how long one thread would have taken, going by the caller's share and by
   another. Callers may race here, and at worst lose a booking. */
static inline void bo_note_region(double start, double end, double by_first, double by_second)
{
    /* A share that lost its core for a while looks like much work, so a gain needs both to show it. */
    const double taken = end - start, credible = by_second > taken ? by_second : taken;
    const double alone = by_first < credible ? by_first : credible;
    const double since_pause = start - bo_pause_end, savings = bo_savings + alone - taken;
    if (since_pause < 0) return; /* a stall that several callers felt counts once */
    if (savings >= BO_MOST_SAVINGS) bo_pause = 0;
    if (savings >= 0) {
        bo_savings = savings < BO_MOST_SAVINGS ? savings : BO_MOST_SAVINGS;
        return;
    }
    double pause = since_pause > BO_LONGEST_PAUSE ? 0 : bo_pause * BO_PAUSE_GROWTH;
    pause = pause < BO_FIRST_PAUSE ? BO_FIRST_PAUSE : pause < BO_LONGEST_PAUSE ? pause : BO_LONGEST_PAUSE;
    bo_savings = BO_LEAST_SAVINGS;
    bo_pause = pause;
    bo_pause_end = end + pause;
}

#endif
