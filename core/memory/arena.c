#include "core/memory/arena.h"

#include <string.h>

enum status arena_allocate(struct arena *arena, int64_t bytes, void *pointer)
{
    TRY(allocator_charge(arena->allocator, bytes));
    arena->allocated += bytes;

    void *memory = cleanup_allocate(&arena->owned, (size_t)bytes);

    memcpy(pointer, &memory, sizeof memory);
    return error_unless_allocated(memory);
}

static void release_rope(void *rope)
{
    rope_release(rope);
}

enum status arena_rope(struct arena *arena, struct rope **rope)
{
    TRY(arena_allocate(arena, sizeof **rope, rope));
    (*rope)->allocator = arena->allocator;
    return cleanup_add(&arena->owned, release_rope, *rope);
}

static void release_vector(void *vector)
{
    vector_release(vector);
}

enum status arena_vector(struct arena *arena, struct vector **vector)
{
    TRY(arena_allocate(arena, sizeof **vector, vector));
    (*vector)->allocator = arena->allocator;
    return cleanup_add(&arena->owned, release_vector, *vector);
}

static void release_branch(void *branch)
{
    arena_release(branch);
}

enum status arena_branch(struct arena *arena, struct arena *branch)
{
    *branch =
        (struct arena){arena->allocator, arena->deadline, .device_bytes = arena->device_bytes};
    return cleanup_add(&arena->owned, release_branch, branch);
}

enum status arena_copy_text(struct arena *arena, const char **text)
{
    size_t size = strlen(*text) + 1;
    char *copy;

    TRY(arena_allocate(arena, (int64_t)size, &copy));
    *text = memcpy(copy, *text, size);
    return STATUS_OK;
}

void arena_rewind(struct arena *arena, struct arena earlier)
{
    cleanup_rewind(&arena->owned, earlier.owned);
    allocator_refund(arena->allocator, arena->allocated - earlier.allocated);
    arena->allocated = earlier.allocated;
}

void arena_release(struct arena *arena)
{
    struct arena released = *arena;

    arena->owned = (struct cleanup){0};
    arena->allocated = 0;
    arena_rewind(&released, (struct arena){0});
}
