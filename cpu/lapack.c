/* These primitives call LAPACK routines that need a workspace, which is taken from scratch. */
#include "cpu/primitives.h"

#include <lapacke.h>
#include <math.h>

#define BY_COLUMNS LAPACK_COL_MAJOR

/* The arguments for one matrix. A routine that uses a field differently says so. */
struct problem {
    enum dtype dtype;
    int m, n, k;
    bool vectors;
    void *a, *values, *left, *right;
    void *work, *real_work, *integer_work;
    int work_size; /* -1 asks LAPACK to write the size to work[0] */
};

typedef lapack_int routine(const struct problem *p);

static enum status require_lapack_size(double elements)
{
    if (elements <= INT32_MAX)
        return STATUS_OK;
    return FAIL(STATUS_TOO_LARGE,
                "LAPACK would need an array of %.3g elements, and the CPU backend takes at most "
                "2^31 - 1",
                elements);
}

static enum status take_array(struct ctx *ctx, double elements, int64_t size, void **array)
{
    TRY(require_lapack_size(elements));
    return ctx_scratch(ctx, (int64_t)elements * size, array);
}

/* Allocates a routine's workspaces. `reals` is the length of rwork, which complex types need. */
static enum status take_workspace(struct ctx *ctx, struct problem *p, routine *run, double reals,
                                  double integers)
{
    _Alignas(DTYPE_MAX_SIZE) char answer[DTYPE_MAX_SIZE] = {0};

    TRY(take_array(ctx, dtype_is_complex(p->dtype) ? reals : 0, sizeof(double), &p->real_work));
    TRY(take_array(ctx, integers, sizeof(lapack_int), &p->integer_work));
    p->work = answer;
    p->work_size = -1;

    lapack_int refused = run(p);
    /* LAPACK reports the size as a float, which may have been rounded down. */
    double size = ceil(dtype_load(p->dtype, answer).re * (1 + 0x1p-20));

    p->work = NULL;
    if (refused)
        return FAIL(STATUS_INTERNAL, "LAPACK refused to size a workspace");
    if (size < 1)
        return FAIL(STATUS_TOO_LARGE, "the size of LAPACK's workspace overflows its 32 bits");
    /* The workspace holds matrices too, so it gets a column more; see obtain_padded. */
    TRY(take_array(ctx, size + p->n, dtype_size(p->dtype), &p->work));
    p->work_size = (int)size;
    return STATUS_OK;
}

/* Here and in orgqr, `values` holds the reflectors' factors tau. */
static lapack_int geqrf(const struct problem *p)
{
    return CALL_BY_TYPE(p->dtype, LAPACKE_sgeqrf_work, LAPACKE_dgeqrf_work, LAPACKE_cgeqrf_work,
                        LAPACKE_zgeqrf_work, BY_COLUMNS, p->m, p->n, p->a, p->m, p->values, p->work,
                        p->work_size);
}

static lapack_int orgqr(const struct problem *p)
{
    return CALL_BY_TYPE(p->dtype, LAPACKE_sorgqr_work, LAPACKE_dorgqr_work, LAPACKE_cungqr_work,
                        LAPACKE_zungqr_work, BY_COLUMNS, p->m, p->n, p->k, p->a, p->m, p->values,
                        p->work, p->work_size);
}

enum status cpu_qr(struct ctx *ctx, const struct tensor *a, const struct tensor *q)
{
    int64_t m = a->shape[1], n = a->shape[2];
    struct problem factor = {a->dtype, (int)m, (int)n, (int)n, .a = a->data};

    TRY(require_lapack_size((double)m));
    TRY(take_array(ctx, (double)n, dtype_size(a->dtype), &factor.values));
    TRY(take_workspace(ctx, &factor, geqrf, 0, 0));

    struct problem expand = factor;

    if (q) {
        expand.n = (int)q->shape[2];
        TRY(take_workspace(ctx, &expand, orgqr, 0, 0));
        TRY(ctx_zero(ctx, q));
    }
    for (int64_t i = 0; i < a->shape[0]; i++) {
        TRY(ctx_check(ctx));
        factor.a = tensor_at(a, i * a->stride[0]);
        if (geqrf(&factor) != 0)
            return FAIL(STATUS_INTERNAL, "LAPACK's geqrf refused its arguments");
        if (!q)
            continue;
        expand.a = tensor_at(q, i * q->stride[0]);
        cpu_move(expand.a, 1, factor.a, 1, m * n, dtype_size(a->dtype));
        if (orgqr(&expand) != 0)
            return FAIL(STATUS_INTERNAL, "LAPACK's orgqr refused its arguments");
    }
    return STATUS_OK;
}

static lapack_int gesdd(const struct problem *p)
{
    char job = p->vectors ? 'A' : 'N';
    int n = p->n;

    if (dtype_is_complex(p->dtype))
        return CALL_BY_PRECISION(p->dtype, LAPACKE_cgesdd_work, LAPACKE_zgesdd_work, BY_COLUMNS,
                                 job, n, n, p->a, n, p->values, p->left, n, p->right, n, p->work,
                                 p->work_size, p->real_work, p->integer_work);
    return CALL_BY_PRECISION(p->dtype, LAPACKE_sgesdd_work, LAPACKE_dgesdd_work, BY_COLUMNS, job, n,
                             n, p->a, n, p->values, p->left, n, p->right, n, p->work, p->work_size,
                             p->integer_work);
}

static lapack_int syevd(const struct problem *p)
{
    char job = p->vectors ? 'V' : 'N';
    int n = p->n, reals = p->vectors ? 1 + 5 * n + 2 * n * n : n, integers = 3 + 5 * n;

    if (dtype_is_complex(p->dtype))
        return CALL_BY_PRECISION(p->dtype, LAPACKE_cheevd_work, LAPACKE_zheevd_work, BY_COLUMNS,
                                 job, 'L', n, p->a, n, p->values, p->work, p->work_size,
                                 p->real_work, reals, p->integer_work, integers);
    return CALL_BY_PRECISION(p->dtype, LAPACKE_ssyevd_work, LAPACKE_dsyevd_work, BY_COLUMNS, job,
                             'L', n, p->a, n, p->values, p->work, p->work_size, p->integer_work,
                             integers);
}

/* The real routines write real and imaginary parts to `left`, and this then interleaves them. */
static lapack_int geev(const struct problem *p)
{
    int64_t size = dtype_size(p->dtype);
    void *re = p->left, *im = (char *)p->left + p->n * size;
    char job = p->vectors ? 'V' : 'N';
    int n = p->n;

    if (dtype_is_complex(p->dtype))
        return CALL_BY_PRECISION(p->dtype, LAPACKE_cgeev_work, LAPACKE_zgeev_work, BY_COLUMNS, 'N',
                                 job, n, p->a, n, p->values, NULL, 1, p->right, n, p->work,
                                 p->work_size, p->real_work);

    lapack_int info =
        CALL_BY_PRECISION(p->dtype, LAPACKE_sgeev_work, LAPACKE_dgeev_work, BY_COLUMNS, 'N', job, n,
                          p->a, n, re, im, NULL, 1, p->right, n, p->work, p->work_size);

    cpu_move(p->values, 2, re, 1, n, size);
    cpu_move((char *)p->values + size, 2, im, 1, n, size);
    return info;
}

static void select_matrix(struct problem *p, const struct spectral *args, int64_t index)
{
    p->a = tensor_at(&args->a, index * args->a.stride[0]);
    p->values = tensor_at(&args->values, index * p->n);
    if (args->left.data)
        p->left = tensor_at(&args->left, index * args->left.stride[0]);
    if (args->right.data)
        p->right = tensor_at(&args->right, index * args->right.stride[0]);
}

static enum status decompose(struct ctx *ctx, const struct spectral *args, routine *run,
                             double reals, double integers)
{
    struct problem p = {args->a.dtype, .n = (int)args->a.shape[1], .vectors = args->right.data};

    /* LAPACK also computes its workspace sizes in 32 bits, so they must fit before it is asked. */
    TRY(require_lapack_size(p.vectors ? reals : 0));
    if (run == geev)
        TRY(take_array(ctx, 2.0 * p.n, dtype_size(p.dtype), &p.left));
    select_matrix(&p, args, 0);
    TRY(take_workspace(ctx, &p, run, reals, integers));
    for (int64_t i = 0; i < args->a.shape[0]; i++) {
        TRY(ctx_check(ctx));
        select_matrix(&p, args, i);
        ((int32_t *)args->info.data)[i] = run(&p);
    }
    return STATUS_OK;
}

enum status cpu_svd(struct ctx *ctx, const struct spectral *svd)
{
    double n = (double)svd->a.shape[1];

    return decompose(ctx, svd, gesdd, 7 * n + (svd->right.data ? 5 * n * n : 0), 8 * n);
}

enum status cpu_eigh(struct ctx *ctx, const struct spectral *eigh)
{
    double n = (double)eigh->a.shape[1];

    return decompose(ctx, eigh, syevd, 1 + 5 * n + (eigh->right.data ? 2 * n * n : 0), 3 + 5 * n);
}

enum status cpu_eig(struct ctx *ctx, const struct spectral *eig)
{
    return decompose(ctx, eig, geev, 2 * (double)eig->a.shape[1], 0);
}
