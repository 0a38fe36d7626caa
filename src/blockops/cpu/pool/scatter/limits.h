/* What planning needs to know of the scatter method. */
#ifndef BO_POOL_SCATTER_LIMITS_H
#define BO_POOL_SCATTER_LIMITS_H

enum {
    BO_SCATTER_TILE = 128 << 10, /* elements */
    BO_SCATTER_IMAGES = 4,       /* taken together if there is one channel, so that additions overlap */
};

#endif
