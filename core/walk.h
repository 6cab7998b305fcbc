/*
 * A loop over the leading axes of up to three tensors of one shape, with axes of length 1 dropped
 * and neighbours merged where every tensor allows. A plain value, so kernels take it as an
 * argument.
 */
#pragma once

#include "core/tensor.h"

enum { WALK_OPERANDS = 3 };

struct walk {
    int rank;
    int64_t count;
    int64_t shape[MAX_RANK];
    int64_t stride[WALK_OPERANDS][MAX_RANK];
};

/* One axis taken out of a walk. */
struct walk_axis {
    int64_t length;
    int64_t stride[WALK_OPERANDS];
};

/* Walks the first `rank` axes in row-major order. `b` and `c` may be NULL. */
struct walk walk_over(int rank, const struct tensor *a, const struct tensor *b,
                      const struct tensor *c);

/* Walks every axis, in the order of `a`'s memory. */
struct walk walk_by_memory(const struct tensor *a, const struct tensor *b, const struct tensor *c);

/* The axis, other than the last, along which `operand` is contiguous; -1 if there is none. */
int walk_contiguous_axis(const struct walk *walk, int operand);

/* Removes an axis so that the caller can loop over it; axis -1 gives one of length 1. */
struct walk_axis walk_take(struct walk *walk, int axis);

/* The offset, in elements, of one operand at position `index`. */
int64_t walk_offset(const struct walk *walk, int operand, int64_t index);
