/* Contiguous bytes that grow, charged to an allocator. One thread at a time. */
#pragma once

#include "core/memory/allocator.h"

#include <string.h>

/* A vector is empty when only its allocator is set. */
struct vector {
    struct allocator *allocator;
    char *data; /* growing may move it */
    int64_t size, capacity;
};

/* Makes the capacity larger, so that there is room for `more` bytes after the end. */
enum status vector_grow(struct vector *vector, int64_t more);

static inline enum status vector_append(struct vector *vector, const void *data, int64_t size)
{
    if (!vector->data || size > vector->capacity - vector->size)
        TRY(vector_grow(vector, size));
    memcpy(vector->data + vector->size, data, (size_t)size);
    vector->size += size;
    return STATUS_OK;
}

/* Leaves the vector empty. */
void vector_release(struct vector *vector);
