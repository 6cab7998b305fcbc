/* A backend that is the real one, but for its stalls and faults. */
#include "tests/faults/faults.h"

#include "core/util.h"
#include "engine/engine.h"

#include <stdatomic.h>

#ifdef LINALGD_CUDA
#include "gpu/gpu.h"
#include "gpu/internal.h"
#include "tests/faults/kernels.h"
#endif

enum { LONGEST_STALL_MS = 10000 };

static const struct backend *real;
static struct backend faulty;
static _Atomic int64_t next_stall_ms;
static _Atomic bool next_traps, cpu_is_lost;

static void stall(struct ctx *ctx, int64_t milliseconds)
{
    struct timespec pause = clock_timespec((double)milliseconds / 1e3);

    (void)ctx;
#ifdef LINALGD_CUDA
    if (real == &gpu_backend) {
        kernel_stall(gpu_of(ctx)->launch.stream, milliseconds);
        return;
    }
#endif
    nanosleep(&pause, NULL);
}

/* `ctx` may be NULL. */
static void trap(struct ctx *ctx)
{
    (void)ctx;
#ifdef LINALGD_CUDA
    if (real == &gpu_backend) {
        kernel_trap(ctx ? gpu_of(ctx)->launch.stream : cudaStreamPerThread);
        return;
    }
#endif
    cpu_is_lost = true;
}

void device_stall_next(int64_t milliseconds)
{
    next_stall_ms = min_i64(milliseconds, LONGEST_STALL_MS);
}

void device_trap_next(void)
{
    next_traps = true;
}

void device_trap_now(void)
{
    trap(NULL);
}

static enum status faulty_map(struct ctx *ctx, const struct map *map)
{
    int64_t milliseconds = atomic_exchange(&next_stall_ms, 0);
    bool traps = atomic_exchange(&next_traps, false);

    /* First, because loading its kernel would wait for the stall. */
    TRY(real->map(ctx, map));
    if (milliseconds > 0)
        stall(ctx, milliseconds);
    if (traps)
        trap(ctx);
    return STATUS_OK;
}

static enum status check_cpu(void)
{
    return cpu_is_lost ? FAIL(STATUS_DEVICE_FAILURE, "a simulated launch failure") : STATUS_OK;
}

static enum status faulty_sync(struct ctx *ctx)
{
    TRY(check_cpu());
    return real->sync(ctx);
}

static enum status faulty_read(int ordinal, void *host, const void *device, int64_t bytes)
{
    TRY(check_cpu());
    return real->read(ordinal, host, device, bytes);
}

WRAPPER(enum status, engine_open, struct engine **engine, const struct backend *backend,
        const struct engine_config *config)
{
    real = backend;
    faulty = *backend;
    faulty.map = faulty_map;
    faulty.sync = faulty_sync;
    faulty.read = faulty_read;
    return real_engine_open(engine, &faulty, config);
}
