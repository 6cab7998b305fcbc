#include "core/memory/vector.h"

#include "core/util.h"

enum status vector_grow(struct vector *vector, int64_t more)
{
    int64_t larger = max_i64(max_i64(2 * vector->capacity, vector->size + more), KIB);

    TRY(allocator_charge(vector->allocator, larger - vector->capacity));

    char *moved = realloc(vector->data, (size_t)larger);

    if (!moved)
        allocator_refund(vector->allocator, larger - vector->capacity);
    TRY(error_unless_allocated(moved));
    vector->data = moved;
    vector->capacity = larger;
    return STATUS_OK;
}

void vector_release(struct vector *vector)
{
    free(vector->data);
    if (vector->capacity)
        allocator_refund(vector->allocator, vector->capacity);
    *vector = (struct vector){.allocator = vector->allocator};
}
