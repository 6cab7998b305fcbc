/*
 * Factorisations of stacks of square matrices, solving with them, and their condition. The
 * factors last for the step, and those of a stored matrix are kept for later ones.
 */
#pragma once

#include "ops/op.h"

#include <math.h>

/* What the caller says a matrix is; in the order of `structure_names`. */
enum structure {
    STRUCTURE_GENERAL,
    STRUCTURE_POSITIVE_DEFINITE,
    STRUCTURE_LOWER,
    STRUCTURE_UPPER,
    STRUCTURE_COUNT
};

extern const char *const structure_names[STRUCTURE_COUNT + 1];

struct factor {
    enum structure structure;
    struct tensor factors; /* [batch, n, n], column-major: l and u, l alone, or the triangle */
    struct tensor perm;    /* [batch, n], for a general matrix */
    struct memo *memo;     /* holds both, and their condition once it is known */
};

/* The elements that are read of a matrix with this structure. */
enum part structure_part(enum structure structure);

/* Fails, naming the input and the element, if the part of `t` that is read is not finite. */
enum status require_finite(struct ctx *ctx, const struct tensor *t, enum part part,
                           const char *name);

/* " at batch index [1, 2]" for one matrix of a stack, and "" where there is no batch. */
struct batch_text {
    char text[sizeof(struct shape_text) + 16];
};

struct batch_text batch_text(const struct tensor *a, int64_t index);

/* Factors a call's first input, `a`, which is not empty. Fails unless all can be solved with. */
enum status factor_input(struct ctx *ctx, struct factor *factor, const struct call *call,
                         enum structure structure);

/* Right-hand sides [batch, n, k], column-major, with the second buffer that pivoting needs. */
struct sides {
    struct tensor x, spare;
};

enum status factor_sides(struct ctx *ctx, const struct factor *factor, int64_t columns,
                         struct sides *sides);

/* Replaces sides->x with a⁻¹x, or with `adjoint` a⁻ᴴx. The data may move to the other buffer. */
enum status factor_solve(struct ctx *ctx, const struct factor *factor, bool adjoint,
                         struct sides *sides);

/* The worst that a stack of matrices has of two things, and where. */
struct condition {
    double rcond; /* the reciprocal of the condition number in the 1-norm */
    int64_t index;
    double growth; /* ‖u‖₁/‖a‖₁, by which LU magnifies rounding errors; 0 if that cannot matter */
    int64_t growth_index;
};

/* Growth past this costs more than half of the digits. */
static inline double growth_limit(enum dtype dtype)
{
    return 1 / sqrt(dtype_epsilon(dtype));
}

/* Of `a`, or with `transposed` of its transpose. Exact for small matrices, else an estimate. */
enum status factor_condition(struct ctx *ctx, const struct factor *factor, const struct tensor *a,
                             bool transposed, struct condition *worst);
