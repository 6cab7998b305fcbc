/*
 * A walk describes a loop over several tensors of one shape. It drops axes of length 1, and
 * merges adjacent axes where every tensor allows. It is a plain value, which kernels can take.
 */
#pragma once

#include "core/tensor.h"

enum { WALK_OPERANDS = 10 };

struct walk {
    int rank, operands;
    int64_t count;
    int64_t shape[MAX_RANK];
    int64_t stride[WALK_OPERANDS][MAX_RANK];
    /* See walk_prepare. */
    uint64_t reciprocal[MAX_RANK];
    uint8_t shift[MAX_RANK];
    unsigned contiguous; /* has a bit for each operand whose offset is the index */
};

struct walk_axis {
    int64_t length;
    int64_t stride[WALK_OPERANDS];
};

/* Adds an innermost axis to a walk, which starts with no axes and a count of 1. */
void walk_append(struct walk *walk, struct walk_axis axis);

struct walk_axis walk_along(const struct walk *walk, int axis);

/* Lists the axes of `t` from the largest stride to the smallest, ignoring their signs. */
void walk_order_axes(const struct tensor *t, int axes[MAX_RANK]);

/* Walks the first `rank` axes in row-major order. `b` and `c` may be NULL. */
struct walk walk_over(int rank, const struct tensor *a, const struct tensor *b,
                      const struct tensor *c);

/* Walks every axis, in the order of `a`'s memory. */
struct walk walk_by_memory(const struct tensor *a, const struct tensor *b);

/* Returns an axis, other than the last, along which `operand` is contiguous, or else -1. */
int walk_contiguous_axis(const struct walk *walk, int operand);

/* Removes an axis so that the caller can loop over it. For axis -1 it returns a length of 1. */
struct walk_axis walk_take(struct walk *walk, int axis);

/*
 * If the last axis is whole, aligned pairs of elements of `size` in every operand, this makes each
 * pair one element, and returns true. It leaves alone the operands that have no `data`, and those
 * that have a bit in `uniform`, which must not vary along that axis.
 */
bool walk_pair_elements(struct walk *walk, int64_t size, void *const *data, unsigned uniform);

/* Returns the offset, in elements, of one operand at step `index` of the walk. */
int64_t walk_offset(const struct walk *walk, int operand, int64_t index);

/* Returns whether the operand's offset is the index times `stride` at every step. */
bool walk_is_linear(const struct walk *walk, int operand, int64_t stride);

/* Whether 32 bits hold every offset, and the count with room for a block of threads past it. */
bool walk_is_narrow(const struct walk *walk);

/*
 * Sets the fields that let a kernel find offsets without dividing. An index over an axis's length
 * is the high 64 bits of the index times its `reciprocal`, shifted right by its `shift`.
 */
void walk_prepare(struct walk *walk);
