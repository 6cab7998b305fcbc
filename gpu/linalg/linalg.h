/* The primitives that call cuBLAS, cuSOLVER and cuSPARSE. mathematics.h has their contracts. */
#pragma once

#include "gpu/runtime/native.h"

/* Calls a routine's s, d, c or z variant, whichever suits `dtype`, with the other arguments. */
#define CALL_BY_TYPE(dtype, s, d, c, z, ...)                                                       \
    ((dtype) == DTYPE_FLOAT32     ? (s)(__VA_ARGS__)                                               \
     : (dtype) == DTYPE_FLOAT64   ? (d)(__VA_ARGS__)                                               \
     : (dtype) == DTYPE_COMPLEX64 ? (c)(__VA_ARGS__)                                               \
                                  : (z)(__VA_ARGS__))

/* blas.c */
/* A scalar that cuBLAS can read as any of its types. A real type reads only the first half. */
union blas_double_pair {
    cuComplex narrow;
    cuDoubleComplex wide;
};

union blas_double_pair blas_double_pair(enum dtype dtype, struct scalar value);
cudaDataType gpu_data_type(enum dtype dtype);
/* Returns whether a stack suits the batched routines better than a call for each matrix. */
bool gpu_prefers_batched(const struct tensor *stack);
/* Makes a scratch array with the address of each matrix of a stack. */
enum status gpu_matrix_pointers(struct ctx *ctx, const struct tensor *stack, void **pointers);
/* Views a rectangle of each matrix. */
struct tensor gpu_block(const struct tensor *stack, int64_t top, int64_t rows, int64_t left,
                        int64_t columns);
/* This also accepts an a and an x whose columns lie further apart than their length. */
enum status gpu_trsm(struct ctx *ctx, const struct tensor *a, struct triangle triangle,
                     const struct tensor *x);

/* solver.c */
struct workspace {
    size_t device_bytes, host_bytes;
    void *device, *host;
    bool allocated;
};

enum status workspace_allocate(struct ctx *ctx, struct workspace *work);
enum status gpu_potrf(struct ctx *ctx, const struct tensor *a, const struct tensor *info);

/* Tries the SVD of one matrix, with vectors, and sets `solved`. It does not overwrite a. */
enum status gpu_svd_by_polar(struct ctx *ctx, const struct spectral *one, bool *solved);

/* matmul.c, lu.c, qr.c, spectral.c and sparse.c */
enum status gpu_gemm(struct ctx *ctx, const struct gemm *gemm);
enum status gpu_getrf(struct ctx *ctx, const struct tensor *a, const struct tensor *perm,
                      bool divides);
enum status gpu_qr(struct ctx *ctx, const struct tensor *a, const struct tensor *q);
enum status gpu_svd(struct ctx *ctx, const struct spectral *svd);
enum status gpu_eigh(struct ctx *ctx, const struct spectral *eigh);
enum status gpu_eig(struct ctx *ctx, const struct spectral *eig);
enum status gpu_spmm(struct ctx *ctx, struct spmm *spmm);
