/* Sparse products on cuSPARSE. */
#include "gpu/internal.h"

#include <stdlib.h>

/* A product with one column uses the vectors, and any other the matrices. */
struct prepared {
    cusparseConstSpMatDescr_t a;
    cusparseDnVecDescr_t vectors[2];
    cusparseDnMatDescr_t matrices[2];
    void *buffer;
};

static void release(void *argument)
{
    struct prepared *prepared = argument;

    if (prepared->a)
        cusparseDestroySpMat(prepared->a);
    for (int i = 0; i < 2; i++) {
        if (prepared->vectors[i])
            cusparseDestroyDnVec(prepared->vectors[i]);
        if (prepared->matrices[i])
            cusparseDestroyDnMat(prepared->matrices[i]);
    }
    free(prepared);
}

static cusparseStatus_t describe_dense(struct prepared *prepared, int side, const struct tensor *t,
                                       bool by_columns)
{
    cudaDataType type = gpu_data_type(t->dtype);

    if (t->shape[1] == 1)
        return cusparseCreateDnVec(&prepared->vectors[side], t->shape[0], t->data, type);
    return cusparseCreateDnMat(&prepared->matrices[side], t->shape[0], t->shape[1],
                               t->shape[by_columns ? 0 : 1], t->data, type,
                               by_columns ? CUSPARSE_ORDER_COL : CUSPARSE_ORDER_ROW);
}

/* With `size`, asks for that of the buffer instead. */
static cusparseStatus_t multiply(struct ctx *ctx, const struct spmm *spmm, size_t *size)
{
    const struct prepared *p = spmm->prepared;
    cusparseHandle_t sparse = gpu_of(ctx)->sparse;
    cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
    cusparseOperation_t op = spmm->transposed ? CUSPARSE_OPERATION_TRANSPOSE : plain;
    cudaDataType type = gpu_data_type(spmm->y.dtype);
    union blas_scalar one = blas_scalar(spmm->y.dtype, (struct scalar){1, 0});
    union blas_scalar zero = {.wide = {0, 0}};

    if (p->vectors[0])
        return size ? cusparseSpMV_bufferSize(sparse, op, &one, p->a, p->vectors[0], &zero,
                                              p->vectors[1], type, CUSPARSE_SPMV_ALG_DEFAULT, size)
                    : cusparseSpMV(sparse, op, &one, p->a, p->vectors[0], &zero, p->vectors[1],
                                   type, CUSPARSE_SPMV_ALG_DEFAULT, p->buffer);
    return size ? cusparseSpMM_bufferSize(sparse, op, plain, &one, p->a, p->matrices[0], &zero,
                                          p->matrices[1], type, CUSPARSE_SPMM_ALG_DEFAULT, size)
                : cusparseSpMM(sparse, op, plain, &one, p->a, p->matrices[0], &zero, p->matrices[1],
                               type, CUSPARSE_SPMM_ALG_DEFAULT, p->buffer);
}

static enum status prepare(struct ctx *ctx, struct spmm *spmm)
{
    const struct csr *a = &spmm->a;
    bool by_columns = !tensor_is_packed(&spmm->x, ORDER_C) || !tensor_is_packed(&spmm->y, ORDER_C);
    struct prepared *prepared = calloc(1, sizeof *prepared);
    size_t size = 0;

    TRY(error_unless_allocated(prepared));
    TRY(cleanup_add(&ctx->scratch, release, prepared));
    spmm->prepared = prepared;
    TRY(sparse_status(
        cusparseCreateConstCsr(&prepared->a, a->rows, a->columns, a->values.shape[0], a->starts,
                               a->indices, a->values.data, CUSPARSE_INDEX_64I, CUSPARSE_INDEX_64I,
                               CUSPARSE_INDEX_BASE_ZERO, gpu_data_type(a->values.dtype)),
        "describing a sparse matrix"));
    TRY(sparse_status(describe_dense(prepared, 0, &spmm->x, by_columns), "describing a matrix"));
    TRY(sparse_status(describe_dense(prepared, 1, &spmm->y, by_columns), "describing a matrix"));
    TRY(sparse_status(multiply(ctx, spmm, &size), "sizing a sparse product"));
    return ctx_scratch(ctx, (int64_t)size, &prepared->buffer);
}

enum status gpu_spmm(struct ctx *ctx, struct spmm *spmm)
{
    if (!spmm->prepared)
        TRY(prepare(ctx, spmm));
    /* cuSPARSE does not promise to leave y unread when beta is 0, and scratch may hold NaN. */
    TRY(ctx_zero(ctx, &spmm->y));
    return sparse_status(multiply(ctx, spmm, NULL), "a sparse product");
}
