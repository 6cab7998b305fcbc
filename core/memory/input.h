/*
 * A tensor that came with a request, with its bytes on the host.
 *
 * A sparse matrix's row starts take 8 bytes for each row, however small the request that declared
 * it. So a matrix with far more rows than entries is kept in a short form, which has each entry's
 * row, as an int64, in place of the starts. It is expanded once the request has passed every check.
 */
#pragma once

#include "core/memory/arena.h"

struct input {
    struct tensor tensor; /* packed, in either order */
    bool untyped;         /* it is a bare list or number, which takes the other inputs' type */
    struct rope *bytes;   /* in the request's arena; a sparse matrix has a rope to itself */
    int64_t offset;
    struct literal literal;
};

/* Makes a reader of a dense input's bytes. */
static inline struct rope_reader input_reader(const struct input *input)
{
    return rope_range(input->bytes, input->offset, tensor_bytes(&input->tensor));
}

/* Whether a parser should give this sparse matrix the short form. */
static inline bool input_should_be_short(const struct tensor *matrix)
{
    return matrix->entries < matrix->shape[0] / 4;
}

static inline bool input_is_short(const struct input *input)
{
    return input->tensor.sparse && input->bytes->size < tensor_bytes(&input->tensor);
}

/* Appends the starts of `rows` rows, and the end of the last, given the entries' sorted rows. */
enum status input_append_starts(const struct arena *arena, const int64_t *row_of, int64_t entries,
                                int64_t rows, struct rope *rope);

/* Replaces the short form with the whole one. */
enum status input_expand(struct arena *arena, struct input *input);

/* Fails if inputs that take this many bytes could not be on any device. */
enum status input_check_device_room(const struct arena *arena, int64_t bytes);
