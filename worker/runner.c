/* Loads images into the worker's own CUDA context, and launches their kernels. */
#include "core/util.h"
#include "worker/worker.h"

#include <cuda_runtime_api.h>
#include <sched.h>
#include <string.h>

/* Waking from sleep can take longer than the kernel, so a wait begins by polling. */
#define POLL_SECONDS 2e-3

#define IDENTIFIER "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_$"

enum { WARP = 32 };

static cudaStream_t streams[2]; /* normal and high priority */

static enum status to_status(cudaError_t error, enum status status, const char *what)
{
    if (error == cudaSuccess)
        return STATUS_OK;
    cudaGetLastError();
    error_record(error == cudaErrorMemoryAllocation ? STATUS_DEVICE_FULL : status, NULL, "%s: %s",
                 what, cudaGetErrorString(error));
    return error_last()->status;
}

static enum status check_open(cudaError_t error)
{
    return to_status(error, STATUS_DEVICE_FAILURE, "the worker cannot use the device");
}

static enum status check_load(cudaError_t error)
{
    return to_status(error, STATUS_COMPILE_ERROR, "the device does not load the module");
}

static enum status check_launch(cudaError_t error)
{
    return error_within("launch",
                        to_status(error, STATUS_INVALID_ARGUMENT, "the device refuses the launch"));
}

enum status runner_open(int ordinal)
{
    int priorities[2];

    TRY(check_open(
        cudaInitDevice(ordinal, cudaDeviceScheduleBlockingSync, cudaInitDeviceFlagsAreValid)));
    TRY(check_open(cudaSetDevice(ordinal)));
    TRY(check_open(cudaDeviceGetStreamPriorityRange(&priorities[0], &priorities[1])));
    for (int i = 0; i < 2; i++)
        TRY(check_open(
            cudaStreamCreateWithPriority(&streams[i], cudaStreamNonBlocking, priorities[i])));
    return STATUS_OK;
}

enum status runner_map(const struct ipc_buffer *ipc_buffer, char **data)
{
    cudaIpcMemHandle_t handle;

    memcpy(&handle, ipc_buffer->handle, sizeof handle);
    return check_open(cudaIpcOpenMemHandle((void **)data, handle, cudaIpcMemLazyEnablePeerAccess));
}

enum status runner_unmap(char *data, int64_t bytes)
{
    (void)bytes;
    return check_open(cudaIpcCloseMemHandle(data));
}

static enum status find_best_block(cudaKernel_t function, struct kernel *kernel)
{
    int most_resident = 0, blocks;

    kernel->best_block = kernel->max_threads_per_block;
    for (int threads = WARP; threads <= kernel->max_threads_per_block; threads += WARP) {
        TRY(check_load(
            cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, threads, 0)));
        if (blocks * threads >= most_resident) {
            most_resident = blocks * threads;
            kernel->best_block = threads;
        }
    }
    return STATUS_OK;
}

static enum status describe(cudaKernel_t function, struct kernel *kernel)
{
    struct cudaFuncAttributes attributes;
    size_t offset, size;
    const char *name;

    TRY(check_load(cudaFuncGetName(&name, function)));
    if (strlen(name) > MAX_KERNEL_NAME || name[strspn(name, IDENTIFIER)])
        return FAIL(STATUS_COMPILE_ERROR,
                    "the name of the kernel '%.60s' is not an identifier of up to %d characters; "
                    "declare it extern \"C\"",
                    name, MAX_KERNEL_NAME);
    TRY(check_load(cudaFuncGetAttributes(&attributes, function)));
    *kernel = (struct kernel){
        .num_regs = attributes.numRegs,
        .shared_size_bytes = (int)attributes.sharedSizeBytes,
        .const_size_bytes = (int)attributes.constSizeBytes,
        .local_size_bytes = (int)attributes.localSizeBytes,
        .max_threads_per_block = attributes.maxThreadsPerBlock,
        .ptx_version = attributes.ptxVersion,
        .binary_version = attributes.binaryVersion,
        .cache_mode_ca = attributes.cacheModeCA,
    };
    snprintf(kernel->name, sizeof kernel->name, "%s", name);
    /* CUDA has no count of parameters, so this asks for each index until one is refused. */
    for (int *count = &kernel->parameter_count;
         cudaFuncGetParamInfo(function, (size_t)*count, &offset, &size) == cudaSuccess; ++*count)
        if (*count < MAX_ARGUMENTS)
            kernel->parameter_bytes[*count] = (int)size;
    cudaGetLastError();
    return find_best_block(function, kernel);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct kernel *)a)->name, ((const struct kernel *)b)->name);
}

static enum status describe_all(cudaLibrary_t library, struct output *output)
{
    unsigned count;

    TRY(check_load(cudaLibraryGetKernelCount(&count, library)));
    if (count == 0)
        return STATUS_OK;
    TRY(output_allocate(output, count * sizeof(struct kernel)));

    struct kernel *kernels = output->data.data;
    cudaKernel_t *functions = calloc(count, sizeof(cudaKernel_t));
    enum status status = error_unless_allocated(functions);

    if (status == STATUS_OK)
        status = check_load(cudaLibraryEnumerateKernels(functions, count, library));
    for (unsigned i = 0; i < count && status == STATUS_OK; i++)
        status = describe(functions[i], &kernels[i]);
    free(functions);
    qsort(kernels, count, sizeof *kernels, by_name);
    return status;
}

enum status runner_load(struct bytes image, void **library, struct output *kernels)
{
    cudaLibrary_t loaded;

    TRY(check_load(cudaLibraryLoadData(&loaded, image.data, NULL, NULL, 0, NULL, NULL, 0)));

    enum status status = kernels ? describe_all(loaded, kernels) : STATUS_OK;

    if (status != STATUS_OK)
        runner_unload(loaded);
    *library = loaded;
    return status;
}

void runner_unload(void *library)
{
    cudaLibraryUnload(library);
}

static dim3 dimensions(const int64_t lengths[3])
{
    return (dim3){(unsigned)lengths[0], (unsigned)lengths[1], (unsigned)lengths[2]};
}

enum status runner_launch(void *library, const char *kernel, const struct task *task, void **values)
{
    const struct geometry *geometry = &task->geometry;
    cudaStream_t stream = streams[task->high_priority];
    cudaKernel_t function;
    cudaError_t error;

    TRY(check_load(cudaLibraryGetKernel(&function, library, kernel)));
    /* A kernel must opt in to more than 48 KiB of shared memory. */
    if (geometry->shared_bytes > 0)
        TRY(check_launch(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                              (int)geometry->shared_bytes)));
    TRY(check_launch(cudaLaunchKernel(function, dimensions(geometry->grid),
                                      dimensions(geometry->block), values,
                                      (size_t)geometry->shared_bytes, stream)));
    for (double until = clock_now() + POLL_SECONDS;
         (error = cudaStreamQuery(stream)) == cudaErrorNotReady && clock_now() < until;)
        sched_yield();
    /* This also runs after a fault, because synchronising is what prints a failed assertion. */
    if (error != cudaSuccess)
        error = cudaStreamSynchronize(stream);
    return to_status(error, STATUS_KERNEL_FAULT, "the kernel faulted");
}
