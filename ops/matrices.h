/*
 * What the operations on matrices share: checking their inputs, and moving between a call's
 * tensors and stacks, which are the packed column-major [batch, m, n] that the backends work on.
 */
#pragma once

#include "ops/arrays.h"
#include "ops/op.h"

/* Of a stack. */
enum { DOWN_COLUMNS = 1 << 1, WHOLE_MATRICES = 1 << 1 | 1 << 2 };

/* Checks that the first input is matrices, and widens a half type. */
enum status plan_matrices(struct call *call, bool square);

/* Describes an output with the batch axes of `a`, and then `rank` more. */
enum status plan_batched(struct tensor *out, enum dtype dtype, const struct tensor *a, int rank,
                         int64_t first, int64_t second);

/* Sets the work to `factor` times m·n·min(m, n) real operations for each matrix. */
void plan_cubic_work(struct call *call, double factor);

/* Stretches views of the first two inputs to the same batch axes, or fails. */
enum status plan_common_batch(const struct call *call, struct tensor *a, struct tensor *b);

/* Checks the second input as right-hand sides, and describes the first output as the solution. */
enum status plan_sides(struct call *call);

/* Fails, naming the input and the element, if the part of `t` that is read is not finite. */
enum status require_finite(struct ctx *ctx, const struct tensor *t, enum part part,
                           const char *name);

/*
 * Fails if, off the diagonal, the triangle of a matrix that is read is empty and the other is not:
 * then the caller has sent the wrong one. A NaN marks a triangle as unused, and rounding errors
 * beside the diagonal's least element do not count.
 */
enum status require_triangle(struct ctx *ctx, const struct call *call, enum part part);

/* " at batch index [1, 2]" for one matrix of a stack, and "" where there is no batch. */
struct batch_text {
    char text[sizeof(struct shape_text) + 16];
};

struct batch_text batch_text(const struct tensor *a, int64_t index);

/* Fails if the `info` of a decomposition of `a` says so. */
enum status require_converged(struct ctx *ctx, const struct tensor *info, const struct tensor *a);

/* A view of `t`, whose first axis is a batch, with the batch axes of `a` in its place. */
struct tensor stack_spread(const struct tensor *t, const struct tensor *a);

/* The other way, for an output: one batch axis in place of all but the last `own`. */
struct tensor stack_of_output(const struct tensor *out, int own);

/* The same for a dense input, which becomes scratch if it has batch axes and is not packed. */
enum status stack_of_input(struct ctx *ctx, struct tensor *a);

enum status stack_copy_in(struct ctx *ctx, const struct tensor *stack, const struct tensor *a);

/* The same into new scratch. */
enum status stack_clone(struct ctx *ctx, struct tensor *stack, const struct tensor *a);

/*
 * Multiplies each matrix, or column, by the power of two that brings its norm near 1. That is
 * exact, and keeps the libraries clear of overflow and underflow. `scales` is float64, of its rank.
 */
enum status stack_normalize(struct ctx *ctx, const struct tensor *stack, unsigned axes,
                            struct tensor *scales);

/* Copies a stack, with only one triangle kept, to a packed stack in either layout. */
enum status stack_triangle(struct ctx *ctx, const struct tensor *to, const struct tensor *from,
                           bool upper);

/*
 * A stack of right-hand sides or solutions, seen with the axes of the call's result.
 * Batch axes along which a is broadcast are laid out as further columns, so each matrix is
 * factored once and solves all of its systems in one call.
 */
struct tensor sides_view(const struct call *call, const struct tensor *stack);

/* A scratch stack with that layout and `rows` rows. Unless NULL, `from` is broadcast into it. */
enum status sides_new(struct ctx *ctx, const struct call *call, struct tensor *stack, int64_t rows,
                      const struct tensor *from);

/* Describes, and fills from [batch, 1, columns], an output with an element for each column. */
enum status plan_per_side(const struct call *call, struct tensor *out, enum dtype dtype);
enum status sides_report(struct ctx *ctx, const struct call *call, const struct tensor *out,
                         const struct tensor *row);
