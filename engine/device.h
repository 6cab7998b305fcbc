/*
 * A logical device: a share of one of the backend's devices, with its memory budget. The engine
 * owns them; after it opens, only the pool, the gate and the counts change, each safely.
 */
#pragma once

#include "engine/pool.h"

#include <stdatomic.h>

struct device {
    int id;
    int ordinal; /* the backend's number for it, which two logical devices may share */
    struct device_info info;
    struct pool memory;
    /* Jobs hold this for reading while they run, and for writing to have the device alone. */
    pthread_rwlock_t gate;
    _Atomic int64_t bytes_to_device, bytes_to_host;
};
