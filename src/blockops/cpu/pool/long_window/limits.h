/* What planning needs to know of the long-window method. */
#ifndef BO_POOL_LONG_WINDOW_LIMITS_H
#define BO_POOL_LONG_WINDOW_LIMITS_H

enum { BO_LONG_WINDOW_MOST_INNER = 8 };

#endif
