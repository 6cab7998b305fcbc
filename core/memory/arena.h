/*
 * Host memory that is freed all at once, such as a request's. It is all that a parser is given, so
 * it also carries the limits under which a parser works. One thread at a time.
 */
#pragma once

#include "core/cleanup.h"
#include "core/deadline.h"
#include "core/memory/rope.h"
#include "core/memory/vector.h"

/* It is ready once `allocator` is set and the rest is zero. */
struct arena {
    struct allocator *allocator;
    struct deadline *deadline; /* long loops check it; NULL for an arena that no parser uses */
    int64_t device_bytes;      /* the largest device's budget, which no input may pass */
    struct cleanup owned;
    int64_t allocated;
};

/* Sets the pointer at `pointer` to zeroed memory. */
enum status arena_allocate(struct arena *arena, int64_t bytes, void *pointer);

/* Makes an empty rope, which is released with the arena if not before. */
enum status arena_rope(struct arena *arena, struct rope **rope);

/* Makes an empty vector, which is released with the arena if not before. */
enum status arena_vector(struct arena *arena, struct vector **vector);

/* Makes an arena that can be released earlier. `branch` must lie in the arena's memory. */
enum status arena_branch(struct arena *arena, struct arena *branch);

/* Replaces a string with a copy in the arena. */
enum status arena_copy_text(struct arena *arena, const char **text);

/* Frees what has been allocated since `earlier` was a copy of the arena. */
void arena_rewind(struct arena *arena, struct arena earlier);

/* Frees everything. The arena may lie in its own memory. */
void arena_release(struct arena *arena);
