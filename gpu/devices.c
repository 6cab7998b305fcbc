/* Finds and describes the devices, and allocates their raw memory. */
#include "core/util.h"
#include "gpu/fusion/compiler.h"
#include "gpu/internal.h"
#include "gpu/linalg/dss.h"
#include "gpu/signal/signal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_CAPABILITY_MAJOR = 7, MIN_CAPABILITY_MINOR = 5 };

enum status gpu_open(int *device_count)
{
    /* These variables would change the arithmetic without a request's knowledge. */
    static const char *const overrides[] = {
        "NVIDIA_TF32_OVERRIDE",
        "CUBLAS_EMULATE_SINGLE_PRECISION",
        "CUBLAS_EMULATE_DOUBLE_PRECISION",
        "CUBLAS_EMULATION_STRATEGY",
    };
    int driver = 0;

    for (int i = 0; i < COUNT_OF(overrides); i++)
        unsetenv(overrides[i]);
    *device_count = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return FAIL(STATUS_UNSUPPORTED, "no NVIDIA driver was found");
    TRY(cuda_status(cudaGetDeviceCount(device_count), "looking for CUDA devices"));
    if (*device_count == 0)
        return FAIL(STATUS_UNSUPPORTED, "no CUDA device is visible");
    TRY(dss_open());
    compiler_start();
    return STATUS_OK;
}

enum status gpu_describe(int ordinal, struct device_info *info)
{
    struct cudaDeviceProp properties;

    TRY(cuda_status(cudaGetDeviceProperties(&properties, ordinal), "describing a device"));
    *info = (struct device_info){
        .memory_total_bytes = (int64_t)properties.totalGlobalMem,
        .capability_major = properties.major,
        .capability_minor = properties.minor,
        .multiprocessors = properties.multiProcessorCount,
        .warp_size = properties.warpSize,
        .max_threads_per_block = properties.maxThreadsPerBlock,
        .threads_per_multiprocessor = properties.maxThreadsPerMultiProcessor,
        .max_shared_memory_bytes = (int64_t)properties.sharedMemPerBlockOptin,
    };
    memcpy(info->max_grid, properties.maxGridSize, sizeof info->max_grid);
    memcpy(info->max_block, properties.maxThreadsDim, sizeof info->max_block);
    snprintf(info->name, sizeof info->name, "%s", properties.name);
    if (properties.major * 10 + properties.minor < MIN_CAPABILITY_MAJOR * 10 + MIN_CAPABILITY_MINOR)
        return FAIL(STATUS_UNSUPPORTED, "%s has compute capability %d.%d, and %d.%d is the least",
                    info->name, properties.major, properties.minor, MIN_CAPABILITY_MAJOR,
                    MIN_CAPABILITY_MINOR);
    TRY(gpu_bind_thread(ordinal));
    /* Waits inside the libraries sleep rather than spin; gpu_sync does its own brief spinning. */
    TRY(cuda_status(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync), info->name));
    return cuda_status(kernels_check_device(), info->name);
}

static struct version make_version(const char *name, int major, int minor, int patch)
{
    struct version version = {.name = name};

    if (patch < 0)
        snprintf(version.text, sizeof version.text, "%d.%d", major, minor);
    else
        snprintf(version.text, sizeof version.text, "%d.%d.%d", major, minor, patch);
    return version;
}

static void read_library_versions(int versions[LIBRARY_COUNT])
{
    static const libraryPropertyType fields[] = {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL};
    int parts[CUDNN][3] = {0};

    for (int i = 0; i < COUNT_OF(fields); i++) {
        cublasGetProperty(fields[i], &parts[CUBLAS][i]);
        cusolverGetProperty(fields[i], &parts[CUSOLVER][i]);
        cusparseGetProperty(fields[i], &parts[CUSPARSE][i]);
        cufftGetProperty(fields[i], &parts[CUFFT][i]);
    }
    for (int i = 0; i < CUDNN; i++)
        versions[i] = VERSION(parts[i][0], parts[i][1], parts[i][2]);
    versions[CUDNN] = dnn_version();
}

enum status gpu_platform(int ordinal, struct platform *platform)
{
    const char *percentage = getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    int major, minor;

    TRY(cuda_status(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinal),
                    "describing a device"));
    TRY(cuda_status(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, ordinal),
                    "describing a device"));
    platform->capability = 10 * major + minor;
    platform->partial_mps = percentage && *percentage && strtod(percentage, NULL) < 100;
    read_library_versions(platform->versions);
    return STATUS_OK;
}

int gpu_versions(struct version versions[MAX_VERSIONS])
{
    static const char *const names[LIBRARY_COUNT] = {"cublas", "cusolver", "cusparse", "cufft",
                                                     "cudnn"};
    int driver = 0, runtime = 0, libraries[LIBRARY_COUNT], count = 0;

    cudaDriverGetVersion(&driver);
    cudaRuntimeGetVersion(&runtime);
    read_library_versions(libraries);
    versions[count++] = make_version("cuda_driver", driver / 1000, driver % 1000 / 10, -1);
    versions[count++] = make_version("cuda_runtime", runtime / 1000, runtime % 1000 / 10, -1);
    for (int i = 0; i < LIBRARY_COUNT; i++)
        if (libraries[i])
            versions[count++] = make_version(names[i], libraries[i] / 10000,
                                             libraries[i] / 100 % 100, libraries[i] % 100);
    if (dss_version())
        versions[count++] = make_version("cudss", dss_version() / 10000, dss_version() / 100 % 100,
                                         dss_version() % 100);
    versions[count++] = klu_library_version();
    return count;
}

int64_t gpu_free_bytes(int ordinal)
{
    size_t available = 0, total;

    if (gpu_bind_thread(ordinal) == STATUS_OK)
        cudaMemGetInfo(&available, &total);
    return (int64_t)available;
}

bool gpu_are_peers(int ordinal, int other)
{
    int can = 0;

    return ordinal == other ||
           (cudaDeviceCanAccessPeer(&can, ordinal, other) == cudaSuccess && can);
}

/* The device that this thread last bound, or -1. It stays current after allocating on another. */
static _Thread_local int bound_ordinal = -1;

enum status gpu_bind_thread(int ordinal)
{
    if (ordinal != bound_ordinal)
        TRY(cuda_status(cudaSetDevice(ordinal), "selecting the device"));
    bound_ordinal = ordinal;
    return STATUS_OK;
}

/* Clears CUDA's last error, which the caller reports itself, and reselects the thread's device. */
static void restore_thread(void)
{
    cudaGetLastError();
    if (bound_ordinal >= 0)
        cudaSetDevice(bound_ordinal);
}

static void *obtain_device(int ordinal, int64_t bytes)
{
    void *data = NULL;

    if (cudaSetDevice(ordinal) != cudaSuccess || cudaMalloc(&data, (size_t)bytes) != cudaSuccess)
        data = NULL;
    restore_thread();
    return data;
}

static void release_device(int ordinal, void *data)
{
    cudaSetDevice(ordinal);
    cudaFree(data);
    restore_thread();
}

static void *obtain_pinned(int ordinal, int64_t bytes)
{
    void *data = NULL;

    if (cudaSetDevice(ordinal) != cudaSuccess ||
        cudaHostAlloc(&data, (size_t)bytes, cudaHostAllocPortable) != cudaSuccess)
        data = NULL;
    restore_thread();
    return data;
}

static void release_pinned(int ordinal, void *data)
{
    cudaSetDevice(ordinal);
    cudaFreeHost(data);
    restore_thread();
}

static enum status obtain_shared(int ordinal, struct ipc_buffer *ipc_buffer)
{
    void *data = obtain_device(ordinal, ipc_buffer->bytes);
    cudaIpcMemHandle_t handle;

    _Static_assert(sizeof handle == sizeof ipc_buffer->handle, "a handle must fit");
    TRY(cuda_status(data ? cudaSuccess : cudaErrorMemoryAllocation, "the worker"));

    enum status status =
        cuda_status(cudaIpcGetMemHandle(&handle, data), "sharing memory with the worker");

    if (status != STATUS_OK)
        release_device(ordinal, data);
    TRY(status);
    ipc_buffer->data = data;
    memcpy(ipc_buffer->handle, &handle, sizeof handle);
    return STATUS_OK;
}

static void release_shared(int ordinal, const struct ipc_buffer *ipc_buffer)
{
    release_device(ordinal, ipc_buffer->data);
}

/* This copies on the default stream, which does not wait for the contexts' non-blocking ones. */
enum status gpu_read(int ordinal, void *host, const void *device, int64_t bytes)
{
    cudaError_t error = cudaSetDevice(ordinal);

    if (error == cudaSuccess)
        error = cudaMemcpy(host, device, (size_t)bytes, cudaMemcpyDeviceToHost);
    restore_thread();
    return cuda_status(error, "copying from the device");
}

const struct memory_source gpu_device_memory = {obtain_device, release_device};
const struct memory_source gpu_pinned_memory = {obtain_pinned, release_pinned};
const struct ipc_source gpu_shared_memory = {obtain_shared, release_shared};
