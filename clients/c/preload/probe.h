/* Measures the link, the server and the local library, on work that grows until it takes a few
 * milliseconds. One thread at a time may do so. */
#pragma once

#include "clients/c/preload/drivers/matrix.h"
#include "clients/c/preload/local.h"

/* About how many round trips probe_speeds takes as long as. */
enum { PROBE_ROUND_TRIPS = 50 };

struct speeds {
    double bandwidth; /* bytes a second, of both directions in turn */
    double local_flops, remote_flops;
    bool has_gpu;
};

/* Gives the seconds of a round trip. This must succeed before any probe_speeds. */
bool probe_latency(double *latency, struct linalgd_error *error);

/* `dtype` is float32 or float64, whose speeds differ on many GPUs by a factor of 64. */
bool probe_speeds(const struct local *local, enum linalgd_dtype dtype, double latency,
                  struct speeds *speeds, struct linalgd_error *error);
