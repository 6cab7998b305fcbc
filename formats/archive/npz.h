/* Writes tensors as an .npz archive, with libarchive and without compression. It keeps no state. */
#pragma once

#include "core/memory/input.h"

#include <stdio.h>

/* A member takes at most this much of the text, which is everything but its tensor's bytes. */
enum { NPZ_MEMBER_BYTES = 4096 };

struct npz_member {
    const char *name; /* of at most 128 ASCII characters */
    const struct tensor *tensor;
    const struct rope *bytes;
};

/* The archive is text with the tensors' bytes spliced in, which are not copied. */
struct npz_output {
    FILE *text;
    enum status (*splice)(void *target, struct rope_reader bytes, int64_t size);
    void *target;
};

/* Fails with STATUS_NOT_ACCEPTABLE if an archive of `count` members cannot hold the tensor. */
enum status npz_check(const struct tensor *tensor, int count);

/* Dense tensors are packed in `order`. A sparse one is written as scipy.sparse.save_npz does. */
enum status npz_write(struct npz_output output, const struct npz_member *members, int count,
                      enum order order);
