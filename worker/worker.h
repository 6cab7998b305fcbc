/*
 * The worker's compiler and runner, which main.c calls on its one thread. Each function does the
 * task of the same name in engine/modules/protocol/tasks.h.
 */
#pragma once

#include "engine/modules/protocol/tasks.h"

#include <stdio.h>
#include <stdlib.h>

/* The output of a task. main.c frees the data. */
struct output {
    FILE *log;
    struct bytes data;
    int64_t footprint;
};

static inline enum status output_allocate(struct output *output, size_t size)
{
    output->data = (struct bytes){calloc(1, size + 1), (int64_t)size};
    return error_unless_allocated(output->data.data);
}

enum status compiler_compile(const struct build_options *options, const char *name,
                             struct bytes definitions, const char *source, struct output *output);
enum status compiler_link(const struct build_options *options, int count,
                          const struct object_label *labels, const struct bytes *objects,
                          struct output *output);

enum status runner_open(int ordinal);
enum status runner_map(const struct ipc_buffer *ipc_buffer, char **data);
enum status runner_unmap(char *data, int64_t bytes);
/* Describes the kernels too, unless `kernels` is NULL. The image must outlive the library. */
enum status runner_load(struct bytes image, void **library, struct output *kernels);
void runner_unload(void *library);
/* Launches a kernel and waits for it. `values` holds a pointer to each parameter's value. */
enum status runner_launch(void *library, const char *kernel, const struct task *task,
                          void **values);
