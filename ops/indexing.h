/* Helpers for operations that go by indices. Tensors may be empty or strided. There is no state. */
#pragma once

#include "ops/arrays.h"

/* An index that is out of range. */
struct stray_index {
    bool found;
    char text[sizeof(struct shape_text) + 32]; /* like "[2] is 7"; it follows the input's name */
};

/* Waits, and looks for an index that is below `least`, or at least `length`. */
enum status array_find_stray(struct ctx *ctx, const struct tensor *indices, int64_t least,
                             int64_t length, struct stray_index *stray);

/* Fails, at the field `indices`, if one is out of range for an axis of x. This waits too. */
enum status array_check_indices(struct ctx *ctx, const struct tensor *indices,
                                const struct tensor *x, int axis);

/*
 * Sets out = x[..., indices, ...] along an axis, as numpy.take does. Fails, at the field `indices`,
 * for an index that is out of range.
 */
enum status array_take(struct ctx *ctx, const struct tensor *out, const struct tensor *x,
                       const struct tensor *indices, int axis);

/* The same as numpy.take_along_axis. */
enum status array_take_along(struct ctx *ctx, const struct tensor *out, const struct tensor *x,
                             const struct tensor *indices, int axis);

/*
 * Sets `out` to x with the places that array_take would read replaced by `values`, or combined with
 * them. SCATTER_POSITION replaces. `values` has the type of x, and the shape of that take.
 */
enum status array_scatter(struct ctx *ctx, enum scatter_mode mode, const struct tensor *out,
                          const struct tensor *x, const struct tensor *indices,
                          const struct tensor *values, int axis);

/*
 * These two scatter in place. The first changes nothing but `values`, which become what the places
 * will hold. The second puts those there, and cannot fail.
 */
enum status array_scatter_outcome(struct ctx *ctx, enum scatter_mode mode, const struct tensor *x,
                                  const struct tensor *indices, struct tensor *values, int axis);
enum status array_put(struct ctx *ctx, const struct tensor *x, const struct tensor *indices,
                      const struct tensor *values, int axis);

/* Writes a packed tensor's cumulative sums or products along an axis to `out`, which may be x. */
enum status array_scan(struct ctx *ctx, enum reduce_kind kind, const struct tensor *out,
                       const struct tensor *x, int axis);

/* Waits, and counts the true elements of a packed `list->mask`. It prepares array_list_nonzero. */
enum status array_count_nonzero(struct ctx *ctx, struct nonzero *list, int64_t *count);
enum status array_list_nonzero(struct ctx *ctx, struct nonzero list, const struct tensor *out);
