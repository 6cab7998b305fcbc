/* Wraps the real backend to inject stalls and faults, and gives the CPU backend a worker. */
#include "tests/faults/faults.h"

#include "core/util.h"
#include "engine/engine.h"
#include "engine/run/run.h"
#include "engine/schedule/job.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef LINALGD_CUDA
#include "gpu/gpu.h"
#include "gpu/runtime/native.h"
#include "tests/faults/kernels.h"
#endif

enum { LONGEST_STALL_MS = 10000, MOST_ARMED = 16 };

/* A fault that waits for the first element-wise step of one job, so no other job can take it. */
struct armed {
    const struct invocation *_Atomic invocation; /* NULL if the place is free */
    struct device_fault fault;
};

static const struct backend *real;
static struct backend faulty;
static _Atomic bool cpu_is_lost;
static struct armed armed[MOST_ARMED];
static _Thread_local struct device_fault for_next_job;
static _Thread_local struct armed *of_running_job;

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

void device_fault_arm(struct device_fault fault)
{
    for_next_job = fault;
}

static struct armed *find_armed(const struct invocation *invocation)
{
    for (int i = 0; i < MOST_ARMED; i++)
        if (armed[i].invocation == invocation)
            return &armed[i];
    return NULL;
}

WRAPPER(struct job *, job_new, struct host *host, struct owner *owner, double deadline)
{
    struct job *job = real_job_new(host, owner, deadline);
    struct device_fault fault = for_next_job;
    struct armed *unreached = job ? find_armed(&job->invocation) : NULL;

    for_next_job = (struct device_fault){0};
    if (unreached) /* by an earlier job at this address */
        unreached->invocation = NULL;
    if (!job || (fault.stall_ms == 0 && !fault.traps))
        return job;
    for (int i = 0; i < MOST_ARMED; i++) {
        const struct invocation *none = NULL;

        if (atomic_compare_exchange_strong(&armed[i].invocation, &none, &job->invocation)) {
            armed[i].fault = fault;
            return job;
        }
    }
    abort();
}

WRAPPER(enum status, run_execute, struct invocation *invocation, struct ctx *ctx,
        struct reservation *reservation, bool *lost)
{
    of_running_job = find_armed(invocation);
    return real_run_execute(invocation, ctx, reservation, lost);
}

void device_trap_now(void)
{
    trap(NULL);
}

static enum status faulty_map(struct ctx *ctx, const struct map *map)
{
    if (!of_running_job)
        return real->math.map(ctx, map);

    struct device_fault fault = of_running_job->fault;

    if (ctx->is_light && !fault.anywhere)
        return STATUS_DEVICE_FULL;
    of_running_job->invocation = NULL;
    of_running_job = NULL;

    /* The map goes first, because loading its kernel would wait for the stall to end. */
    TRY(real->math.map(ctx, map));
    if (fault.stall_ms > 0)
        stall(ctx, min_i64(fault.stall_ms, LONGEST_STALL_MS));
    if (fault.traps)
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

static enum status describe_as_gpu(int ordinal, struct device_info *info)
{
    TRY(real->describe(ordinal, info));
    *info = (struct device_info){"A stand-in for a GPU",
                                 info->memory_total_bytes,
                                 .capability_major = 9,
                                 .multiprocessors = 2,
                                 .threads_per_multiprocessor = 2048,
                                 .warp_size = 32,
                                 .max_threads_per_block = 1024,
                                 .max_grid = {INT32_MAX, 65535, 65535},
                                 .max_block = {1024, 1024, 64},
                                 .max_shared_memory_bytes = 227 * KIB};
    return STATUS_OK;
}

/* The handle is a path by which the worker can open the file. */
static enum status obtain_shared(int ordinal, struct ipc_buffer *ipc_buffer)
{
    int file = memfd_create("IPC buffer", MFD_CLOEXEC);

    (void)ordinal;
    if (ftruncate(file, ipc_buffer->bytes) != 0)
        abort();
    ipc_buffer->data =
        mmap(NULL, (size_t)ipc_buffer->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    snprintf(ipc_buffer->handle, sizeof ipc_buffer->handle, "/proc/%d/fd/%d", getpid(), file);
    return STATUS_OK;
}

static void release_shared(int ordinal, const struct ipc_buffer *ipc_buffer)
{
    (void)ordinal;
    munmap(ipc_buffer->data, (size_t)ipc_buffer->bytes);
    close((int)strtol(strrchr(ipc_buffer->handle, '/') + 1, NULL, 10));
}

static void use_host_worker(struct engine_config *config)
{
    static const struct ipc_source shared = {obtain_shared, release_shared};
    static char program[PATH_MAX];

    snprintf(program, sizeof program, "%s-host", config->worker_program);
    config->worker_program = program;
    faulty.shared_memory = &shared;
    faulty.describe = describe_as_gpu;
}

WRAPPER(enum status, engine_open, struct engine **engine, const struct backend *backend,
        const struct engine_config *config)
{
    struct engine_config own = *config;

    real = backend;
    faulty = *backend;
    faulty.math.map = faulty_map;
    faulty.sync = faulty_sync;
    faulty.read = faulty_read;
    faulty.graphs = backend->graphs ? backend->graphs : &recorded_graphs;
    if (own.worker_program && !backend->shared_memory)
        use_host_worker(&own);
    return real_engine_open(engine, &faulty, &own);
}
