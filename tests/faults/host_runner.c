/*
 * This replaces the worker's device with C versions of the kernels in tests/http/kernels.cu. A
 * module has those whose names appear in its image. Each covers one element for each thread.
 */
#include "core/util.h"
#include "worker/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define VALUE(type, index) (*(type *)values[index])

static int64_t threads_along(const struct geometry *geometry, int axis)
{
    return geometry->grid[axis] * geometry->block[axis];
}

static enum status add_scaled(const struct geometry *geometry, void **values)
{
    for (int64_t i = 0; i < min_i64(VALUE(int, 3), threads_along(geometry, 0)); i++)
        VALUE(float *, 2)[i] += VALUE(float, 0) * VALUE(float *, 1)[i];
    return STATUS_OK;
}

static enum status flip_axes(const struct geometry *geometry, void **values)
{
    int64_t rows = VALUE(int64_t, 2), columns = VALUE(int64_t, 3);

    for (int64_t i = 0; i < min_i64(rows, threads_along(geometry, 1)); i++)
        for (int64_t j = 0; j < min_i64(columns, threads_along(geometry, 0)); j++)
            VALUE(double *, 1)[j * rows + i] = VALUE(double *, 0)[i * columns + j];
    return STATUS_OK;
}

static enum status echo_scalars(const struct geometry *geometry, void **values)
{
    (void)geometry;
    *VALUE(int8_t *, 0) = VALUE(int8_t, 3);
    *VALUE(uint64_t *, 1) = VALUE(uint64_t, 4);
    memcpy(VALUE(void *, 2), values[5], 2 * sizeof(double));
    return STATUS_OK;
}

/* On the host this crashes the worker process itself, as a fault in the driver would. */
static enum status write_null(const struct geometry *geometry, void **values)
{
    (void)geometry;
    *VALUE(float *, 0) = -1;
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
    return STATUS_OK;
}

static enum status fail_assertion(const struct geometry *geometry, void **values)
{
    (void)geometry;
    (void)values;
    fputs("Assertion `threadIdx.x == 99` failed.\n", stderr);
    return FAIL(STATUS_KERNEL_FAULT, "the kernel faulted: device-side assert triggered");
}

static enum status spin_for(const struct geometry *geometry, void **values)
{
    (void)geometry;
    usleep((useconds_t)min_i64(VALUE(int, 0), 5000) * 1000);
    return STATUS_OK;
}

static const struct stub {
    const char *name;
    enum status (*run)(const struct geometry *geometry, void **values);
    int parameter_bytes[7];
} stubs[] = {
    {"add_scaled", add_scaled, {4, 8, 8, 4}},
    {"echo_scalars", echo_scalars, {8, 8, 8, 1, 8, 16}},
    {"fail_assertion", fail_assertion, {0}},
    {"flip_axes", flip_axes, {8, 8, 8, 8}},
    {"spin_for", spin_for, {4}},
    {"write_null", write_null, {8, 8}},
};

enum status runner_open(int ordinal)
{
    (void)ordinal;
    return STATUS_OK;
}

enum status runner_map(const struct ipc_buffer *ipc_buffer, char **data)
{
    int file = open(ipc_buffer->handle, O_RDWR);

    *data = mmap(NULL, (size_t)ipc_buffer->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return *data == MAP_FAILED ? FAIL(STATUS_DEVICE_FAILURE, "cannot map the IPC buffer")
                               : STATUS_OK;
}

enum status runner_unmap(char *data, int64_t bytes)
{
    munmap(data, (size_t)bytes);
    return STATUS_OK;
}

enum status runner_load(struct bytes image, void **library, struct output *kernels)
{
    *library = NULL;
    if (!kernels)
        return STATUS_OK;
    TRY(output_allocate(kernels, COUNT_OF(stubs) * sizeof(struct kernel)));

    struct kernel *kernel = kernels->data.data;

    for (const struct stub *stub = stubs; stub < stubs + COUNT_OF(stubs); stub++) {
        if (!memmem(image.data, (size_t)image.size, stub->name, strlen(stub->name)))
            continue;
        *kernel = (struct kernel){.num_regs = 16,
                                  .max_threads_per_block = 1024,
                                  .ptx_version = 90,
                                  .binary_version = 90,
                                  .best_block = 768};
        snprintf(kernel->name, sizeof kernel->name, "%s", stub->name);
        memcpy(kernel->parameter_bytes, stub->parameter_bytes, sizeof stub->parameter_bytes);
        while (stub->parameter_bytes[kernel->parameter_count])
            kernel->parameter_count++;
        kernel++;
    }
    kernels->data.size = (char *)kernel - (char *)kernels->data.data;
    return STATUS_OK;
}

void runner_unload(void *library)
{
    (void)library;
}

enum status runner_launch(void *library, const char *kernel, const struct task *task, void **values)
{
    const struct stub *stub = stubs;

    (void)library;
    while (strcmp(stub->name, kernel) != 0)
        stub++;
    return stub->run(&task->geometry, values);
}
