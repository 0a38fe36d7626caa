/* What kernels.c gives for one target and float type. */
#ifndef BO_POOL_CHANNELS_KERNELS_H
#define BO_POOL_CHANNELS_KERNELS_H

#include "pool/channels/channels.h"

#define CHANNELS BO_PASTE(BO_PASTE(bo, BO_TARGET), BO_PASTE(channels, BO_DTYPE))

extern const bo_channel_kernels CHANNELS;

#endif
