/* This replaces the compiler in a build without CUDA. An image is the text of its modules. */
#include "worker/worker.h"

#include <string.h>

enum status compiler_compile(const struct build_options *options, const char *name,
                             struct bytes definitions, const char *source, struct output *output)
{
    (void)options;
    (void)definitions;
    if (strstr(source, "#error")) {
        fprintf(output->log, "%s: error: #error directive\n", name);
        return FAIL(STATUS_COMPILE_ERROR, "the source does not compile");
    }
    TRY(output_allocate(output, strlen(source)));
    memcpy(output->data.data, source, (size_t)output->data.size);
    return STATUS_OK;
}

enum status compiler_link(const struct build_options *options, int count,
                          const struct object_label *labels, const struct bytes *objects,
                          struct output *output)
{
    (void)options;
    (void)labels;
    for (int i = 0; i < count; i++)
        output->footprint += objects[i].size;
    TRY(output_allocate(output, (size_t)output->footprint));

    char *end = output->data.data;

    for (int i = 0; i < count; i++)
        end = mempcpy(end, objects[i].data, (size_t)objects[i].size);
    return STATUS_OK;
}
