/*
 * A tensor's bytes on the host, as a chain of pooled buffers. It grows without moving and without
 * knowing its final size, which is how base64 arrives, and its buffers come in few sizes, so they
 * are already pinned and paged in from earlier requests. One writer, or any number of readers.
 */
#pragma once

#include "core/backend/ctx.h"
#include "core/memory/allocator.h"

/* A rope is empty when only its allocator is set. */
struct rope {
    struct allocator *allocator;
    struct block *first, *last;
    int64_t size;
};

struct span {
    uint8_t *data;
    int64_t size;
};

/*
 * Sets `room` to at least `least` writable bytes at the end; `least` is small, such as one element.
 * `expected` is how many more bytes will probably come, which sets the size of any new buffer.
 */
enum status rope_room(struct rope *rope, int64_t least, int64_t expected, struct span *room);
void rope_commit(struct rope *rope, int64_t bytes);

/* Grows by `bytes` that are left unwritten. */
enum status rope_extend(struct rope *rope, int64_t bytes);

/* `expected` is as for rope_room, and includes these bytes. */
enum status rope_append(struct rope *rope, const void *data, int64_t bytes, int64_t expected);

/* The bytes that its buffers take from its allocator. */
int64_t rope_capacity(const struct rope *rope);
/* The most that this can be for an empty rope that is extended by `bytes`. */
int64_t rope_capacity_for(int64_t bytes);

/* Returns a rope that can only be read, and whose release leaves the buffers to the lender. */
static inline struct rope rope_borrow(const struct rope *lender)
{
    return (struct rope){NULL, lender->first, lender->last, lender->size};
}

/* Leaves the rope empty. */
void rope_release(struct rope *rope);

/* These queue a copy: of a range to contiguous device memory, or from there into the whole rope. */
enum status rope_upload(const struct rope *rope, int64_t offset, int64_t bytes, struct ctx *ctx,
                        void *device);
enum status rope_download(const struct rope *rope, struct ctx *ctx, const void *device);

struct rope_reader {
    const struct block *block;
    int64_t offset;
    const struct block *last; /* the block in which a range ends, at `end`; or NULL */
    int64_t end;
};

static inline struct rope_reader rope_begin(const struct rope *rope)
{
    return (struct rope_reader){.block = rope->first};
}

/* Makes a reader of only that many bytes, from an offset. */
struct rope_reader rope_range(const struct rope *rope, int64_t offset, int64_t bytes);

/* Returns the contiguous bytes that come next, or none at the end. Advance `offset` to consume. */
struct span rope_peek(struct rope_reader *reader);

/* Copies out up to `bytes`, and returns how many there were. */
int64_t rope_read(struct rope_reader *reader, void *out, int64_t bytes);
