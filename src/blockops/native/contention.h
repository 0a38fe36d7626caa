/* Notices when threads cost more time than they save. A parallel region ends only when every thread
   has had a core, which beside another busy process can take milliseconds. */
#ifndef BO_NATIVE_CONTENTION_H
#define BO_NATIVE_CONTENTION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* In seconds. Savings absorb a stray stall. A loss buys a pause so many times as long. */
#define BO_MOST_SAVINGS 0.02
#define BO_PAUSE_A_LOSS 32
#define BO_LONGEST_PAUSE 0.5
/* Work that takes so long gains from threads even after a stall. */
#define BO_ALWAYS_THREADED 0x1p28

static _Atomic bool bo_backs_off = true;
static _Atomic double bo_savings, bo_pause_end;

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

static inline void bo_note_region(double now, double seconds_saved)
{
    double before = bo_savings, after;
    do {
        after = before + seconds_saved < BO_MOST_SAVINGS ? before + seconds_saved : BO_MOST_SAVINGS;
    } while (!atomic_compare_exchange_weak(&bo_savings, &before, after > 0 ? after : 0));
    const double pause = -after * BO_PAUSE_A_LOSS;
    if (pause > 0) bo_pause_end = now + (pause < BO_LONGEST_PAUSE ? pause : BO_LONGEST_PAUSE);
}

#endif
