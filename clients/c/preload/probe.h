/* Measures the link, the server and the local library, on work that grows until it takes a few
 * milliseconds. One thread at a time may do so. */
#pragma once

#include "clients/c/preload/drivers/matrix.h"
#include "clients/c/preload/local.h"

struct speeds {
    double latency;   /* seconds */
    double bandwidth; /* bytes a second, of both directions in turn */
    double local_flops, remote_flops;
};

/* `dtype` is float32 or float64, whose speeds differ on many GPUs by a factor of 64. */
bool probe_speeds(const struct local *local, enum linalgd_dtype dtype, struct speeds *speeds,
                  struct linalgd_error *error);
