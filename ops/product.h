/* Matrix products for any operation: dense ones in any layout, and sparse ones. */
#pragma once

#include "ops/op.h"

/*
 * As the backend's gemm, for operands of any strides whose batch axes broadcast to c's. They are
 * copied to scratch if they need another layout, or to become `dtype`. c may lie by columns.
 */
enum status product_dense(struct ctx *ctx, struct gemm gemm, enum dtype dtype);

/* c = a·b, or aᴴ·b, in c's type. */
enum status product(struct ctx *ctx, const struct tensor *c, const struct tensor *a, bool adjoint,
                    const struct tensor *b);

/* c = c - a·b. */
enum status product_subtract(struct ctx *ctx, const struct tensor *c, const struct tensor *a,
                             const struct tensor *b);

/* The backend's spmm, for a matrix that may have no entries. */
enum status product_sparse(struct ctx *ctx, struct spmm *spmm);

/* y = a·x, or aᴴ·x, to be computed again and again as x changes. */
struct linear_map {
    struct tensor a, x, y;
    bool adjoint;
    struct spmm spmm;
};

/*
 * For a sparse or dense a of x's type, […, m, n]. x and y are whole scratch stacks of column-major
 * matrices, one for each of a's. Scratch that its first use takes must last as long as it does.
 */
enum status linear_map_init(struct ctx *ctx, struct linear_map *map, const struct tensor *a,
                            bool adjoint, const struct tensor *x, const struct tensor *y);
enum status linear_map_apply(struct ctx *ctx, struct linear_map *map);
