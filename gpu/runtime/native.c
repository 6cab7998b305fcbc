#include "gpu/runtime/native.h"

#include "core/util.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

/* Waking can take half a millisecond, so a wait spins, then polls and yields, and then sleeps. */
#define SPIN_SECONDS 100e-6
#define POLL_SECONDS 30e-3

enum status cuda_status(cudaError_t error, const char *what)
{
    if (error == cudaSuccess)
        return STATUS_OK;
    cudaGetLastError(); /* otherwise the thread's next launch would report the error again */
    if (error == cudaErrorMemoryAllocation)
        return FAIL(STATUS_DEVICE_FULL, "%s ran out of device memory", what);
    return FAIL(STATUS_DEVICE_FAILURE, "%s: %s", what, cudaGetErrorString(error));
}

/* A library that cannot load a kernel for lack of memory may report only that its launch failed. */
enum status library_status(int error, int full, const char *library, const char *what)
{
    if (error == 0)
        return STATUS_OK;
    if (cudaGetLastError() == cudaErrorMemoryAllocation || error == full)
        return cuda_status(cudaErrorMemoryAllocation, what);
    return FAIL(STATUS_DEVICE_FAILURE, "%s: %s status %d", what, library, error);
}

enum status blas_status(cublasStatus_t error, const char *what)
{
    return library_status(error, CUBLAS_STATUS_ALLOC_FAILED, "cuBLAS", what);
}

enum status solver_status(cusolverStatus_t error, const char *what)
{
    return library_status(error, CUSOLVER_STATUS_ALLOC_FAILED, "cuSOLVER", what);
}

enum status sparse_status(cusparseStatus_t error, const char *what)
{
    return library_status(error, CUSPARSE_STATUS_ALLOC_FAILED, "cuSPARSE", what);
}

enum status fft_status(cufftResult error, const char *what)
{
    return library_status(error, CUFFT_ALLOC_FAILED, "cuFFT", what);
}

static _Atomic int sleepers;
static _Atomic double last_woken;
/* The waits that are polling, in two sets. New ones join the set `current`. */
static _Atomic int pollers[2], current;

bool gpu_has_long_work(void)
{
    struct timespec pause = clock_timespec(SPIN_SECONDS);

    /* A long wait begins like any other, so this lets those under way end or fall asleep. */
    for (int earlier = atomic_fetch_xor(&current, 1); pollers[earlier] > 0;)
        nanosleep(&pause, NULL);
    /* A job that has just woken may be in its next long wait already. */
    return sleepers > 0 || clock_now() - last_woken < 2 * POLL_SECONDS;
}

/* Returns cudaErrorNotReady if the stream is still busy after a time. */
static cudaError_t poll_stream(cudaStream_t stream, double seconds, bool yields)
{
    double until = clock_now() + seconds;
    cudaError_t error;

    while ((error = cudaStreamQuery(stream)) == cudaErrorNotReady && clock_now() < until)
        if (yields)
            sched_yield();
    return error;
}

static cudaError_t wait_longer(const struct gpu_context *gpu)
{
    _Atomic int *own = &pollers[current];

    ++*own;

    cudaError_t error = poll_stream(gpu->launch.stream, POLL_SECONDS, true);

    sleepers += error == cudaErrorNotReady;
    --*own;
    if (error != cudaErrorNotReady)
        return error;
    error = cudaEventRecord(gpu->idle, gpu->launch.stream);
    if (error == cudaSuccess)
        error = cudaEventSynchronize(gpu->idle);
    last_woken = clock_now();
    sleepers--;
    return error;
}

enum status gpu_sync(struct ctx *ctx)
{
    TRY(gpu_refuse_capture(ctx));

    cudaError_t error = poll_stream(gpu_of(ctx)->launch.stream, SPIN_SECONDS, false);

    return cuda_status(error == cudaErrorNotReady ? wait_longer(gpu_of(ctx)) : error,
                       "running on the device");
}

/* Small fetches use pinned memory, since a copy to pageable memory sleeps and gpu_sync polls. */
enum status gpu_fetch(struct ctx *ctx, void *host, const void *device, int64_t bytes)
{
    const struct gpu_context *gpu = gpu_of(ctx);
    void *staging = bytes <= PINNED_BYTES ? gpu->pinned : host;

    TRY(gpu_refuse_capture(ctx));
    TRY(cuda_status(
        cudaMemcpyAsync(staging, device, (size_t)bytes, cudaMemcpyDeviceToHost, gpu->launch.stream),
        "copying from the device"));
    TRY(gpu_sync(ctx));
    if (staging != host)
        memcpy(host, staging, (size_t)bytes);
    return STATUS_OK;
}

pthread_rwlock_t gpu_capture_lock = PTHREAD_RWLOCK_INITIALIZER;

cudaError_t gpu_sync_device(void)
{
    pthread_rwlock_wrlock(&gpu_capture_lock);

    cudaError_t error = cudaDeviceSynchronize();

    pthread_rwlock_unlock(&gpu_capture_lock);
    return error;
}
