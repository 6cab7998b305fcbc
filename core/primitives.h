/*
 * The arguments of the backends' primitives (see backend.h), apart so that kernels can take them
 * by value. Plain data.
 */
#pragma once

#include "core/tensor.h"

/* Which elements of each matrix count. */
enum part {
    PART_ALL,
    PART_LOWER,
    PART_UPPER,
    PART_HERMITIAN /* the lower triangle, standing for both; the diagonal is taken as real */
};

enum element_test { IS_NON_FINITE, IS_ZERO, IS_NONZERO };

/* The right-hand sides that a condition estimate tries. */
enum probe {
    PROBE_IDENTITY,
    PROBE_UNIFORM,    /* 1/n everywhere */
    PROBE_SIGNS,      /* x/|x| of each present element, 1 where that is 0 */
    PROBE_PEAK,       /* 1 at the first largest present element, 0 elsewhere */
    PROBE_ALTERNATING /* (-1)^i (1 + i/(n-1)) 2/(3n), whose 1-norm is 1 */
};

/*
 * c = alpha·a·b + beta·c for a [batch, m, k], b [batch, k, n] and c [batch, m, n], none empty.
 * BLAS can address all three, c by rows, and only an operand laid out by columns is conjugated.
 * c has the type of a and b, or float32 if theirs is a half type, and is not read if beta is 0.
 */
struct gemm {
    struct tensor a, b, c;
    bool conjugate_a, conjugate_b;
    struct scalar alpha, beta;
    bool tf32;
};

/* Which triangular system to solve with a square matrix. */
struct triangle {
    bool upper;
    bool adjoint;
    bool unit_diagonal;
};

enum { CONV_AXES = 3 };

/* One spatial axis of a convolution. */
struct conv_axis {
    int64_t input, kernel, output;
    int64_t stride, dilation;
    int64_t before, after; /* zeros round the input */
};

/*
 * Cross-correlation of x [batch, channels, …] with w [filters, channels/groups, …] into
 * y [batch, filters, …], all packed, row-major and of one real type; w and y are not empty.
 * Fewer than three spatial axes are given leading ones of length 1.
 */
struct conv {
    struct tensor x, w, y;
    int64_t batch, channels, filters, groups;
    struct conv_axis axis[CONV_AXES];
    bool accumulate; /* add to y rather than overwrite it; not for a half type */
    bool tf32;
};
