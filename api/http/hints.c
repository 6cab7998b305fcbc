#include "api/http/hints.h"

#include "api/json/fields.h"
#include "api/json/similar.h"
#include "ops/registry.h"

#include <stdio.h>
#include <string.h>

enum { MOST_LISTED = 6 };

/* These are the names of NumPy, SciPy, PyTorch, MATLAB, R and LAPACK. `ours` begins with an op. */
static const struct synonyms op_synonyms[] = {
    {"gemm",
     "matmul dot mm bmm mv matvec vecdot inner vdot mtimes matrix_multiply multiply_matrices "
     "sgemm dgemm gemv spmv spmm addmm linear"},
    {"gemm, with transpose_a or transpose_b", "crossprod tcrossprod syrk gram"},
    {"gemm, after reshape and transpose", "tensordot einsum multi_dot"},
    {"multiply, which broadcasts", "outer kron mul times hadamard"},
    {"solve", "spsolve linsolve mldivide backslash gesv dgesv posv"},
    {"solve, which keeps a stored matrix's factors",
     "lu_solve cho_solve cholesky_solve splu spilu factorized solve_banded solveh_banded"},
    {"solve, with assume", "solve_triangular spsolve_triangular triangular_solve trsm backsolve"},
    {"lstsq", "lsqr lsmr least_squares lm regress polyfit gels"},
    {"inv", "inverse invert"},
    {"pinv", "pinverse pseudoinverse ginv pinvh"},
    {"cholesky", "chol cho_factor potrf"},
    {"lu", "lu_factor getrf"},
    {"det", "determinant"},
    {"slogdet", "logdet"},
    {"eig, with vectors false", "eigvals"},
    {"eig, or eigh for a symmetric matrix", "eigen eigenvalues"},
    {"eigh, with vectors false", "eigvalsh"},
    {"eigsh, for a symmetric matrix", "eigs lobpcg"},
    {"svd, with k", "svds randomized_svd svd_lowrank pca"},
    {"svd, with vectors false", "svdvals cond"},
    {"matrix_rank", "rank"},
    {"norm", "vector_norm matrix_norm vecnorm"},
    {"expm", "matrix_exp expm_multiply"},
    {"cg", "pcg"},
    {"gmres", "bicg bicgstab minres lgmres qmr cgs"},
    {"diagonal", "diag"},
    {"diagonal, and then sum", "trace"},
    {"convolve", "fftconvolve oaconvolve convolve2d conv2"},
    {"convolve, with flip false", "correlate correlate2d"},
    {"conv", "conv1d conv2d conv3d"},
    {"max_pool", "max_pool1d max_pool2d max_pool3d"},
    {"avg_pool", "avg_pool1d avg_pool2d avg_pool3d"},
    {"fft, with axes", "fft2 fftn"},
    {"ifft, with axes", "ifft2 ifftn"},
    {"rfft, with axes", "rfft2 rfftn"},
    {"irfft, with axes", "irfft2 irfftn"},
    {"concat", "concatenate cat hstack vstack column_stack rbind cbind append"},
    {"transpose", "permute permute_dims swapaxes moveaxis matrix_transpose t"},
    {"reshape", "ravel flatten squeeze expand_dims unsqueeze view"},
    {"slice", "getitem flip"},
    {"take", "gather index_select"},
    {"astype", "cast todense toarray"},
    {"full", "zeros ones zeros_like ones_like full_like"},
    {"eye", "identity"},
    {"arange", "linspace"},
    {"random", "rand randn normal uniform standard_normal"},
    {"sparse", "coo_matrix csr_matrix csc_matrix coo_array csr_array csc_array"},
    {"cumulative_sum", "cumsum"},
    {"cumulative_prod", "cumprod"},
    {"nonzero", "argwhere flatnonzero"},
    {"windows", "sliding_window_view unfold"},
    {"mean", "average"},
    {"sort, and then slice or take", "median quantile percentile"},
    {"gemm with transpose_a, after subtracting the mean", "cov corrcoef"},
    {"where with isnan to replace NaN, and then the reduction",
     "nanmean nansum nanmax nanmin nanstd nanvar nanprod nan_to_num"},
    {"max", "amax"},
    {"min", "amin"},
    {"clip", "clamp"},
    {"subtract", "sub minus"},
    {"divide", "div true_divide"},
    {"remainder", "mod"},
    {"pow", "power"},
    {"abs", "absolute fabs"},
    {"negative", "neg"},
    {"conj", "conjugate"},
    {"sigmoid", "expit"},
    {"round", "rint around"},
    {"asin", "arcsin"},
    {"acos", "arccos"},
    {"atan", "arctan"},
    {"atan2", "arctan2"},
    {"asinh", "arcsinh"},
    {"acosh", "arccosh"},
    {"atanh", "arctanh"},
    {NULL, NULL},
};

static void list_operations(const char *names[MAX_OPS + 1])
{
    for (int i = 0; i < MAX_OPS && op_at(i); i++)
        names[i] = op_at(i)->name;
}

/* Returns the operation that another library has under this name, as in scipy.linalg.solve. */
static const char *find_synonym(const char *name)
{
    const struct synonyms *next = op_synonyms;

    name = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    return op_named(name) ? op_named(name)->name : similar_synonym(name, &next);
}

enum status hint_operation(const char *name)
{
    const char *names[MAX_OPS + 2] = {"repeat"}, *synonym = find_synonym(name);

    if (synonym)
        return FAIL(STATUS_INVALID_ARGUMENT, "unknown op '%.64s'; use %s", name, synonym);
    list_operations(names + 1);
    return field_unknown("op", name, names);
}

/* Returns the route whose first word the name is nearly, as in /health or /v1/tensor/x. */
static const char *find_route(const struct route *routes, const char *name, int64_t most_edits)
{
    for (; routes->path; routes++) {
        const char *start = routes->path + (strncmp(routes->path, OPERATION_PREFIX, 4) ? 1 : 4);
        char word[32];

        snprintf(word, sizeof word, "%.*s", (int)strcspn(start, "/."), start);
        if (strlen(word) > 3 && !routes->is_unlisted && similar_distance(name, word) <= most_edits)
            return routes->path;
    }
    return NULL;
}

enum status hint_route(const struct route *routes, const char *path)
{
    const char *names[MAX_OPS + 1] = {NULL};
    char words[128], *rest, *first = NULL, *last = NULL;

    snprintf(words, sizeof words, "%s", path);
    for (char *word = strtok_r(words, "/", &rest); word; word = strtok_r(NULL, "/", &rest)) {
        first = first || similar_distance(word, "v1") <= 1 ? first : word;
        last = word;
    }
    list_operations(names);

    const char *route = first ? find_route(routes, first, 0) : NULL;
    const char *op = first && !route ? find_synonym(last) : NULL;

    route = route || op || !first ? route : find_route(routes, first, 1);
    if (op)
        return FAIL(STATUS_NOT_FOUND, "there is no route %.100s; use POST " OPERATION_PREFIX "%s",
                    path, op);
    op = first && !route ? similar_name(last, names) : NULL;
    if (op && similar_distance(last, op) <= (strlen(last) > 3))
        return FAIL(STATUS_NOT_FOUND,
                    "there is no route %.100s; did you mean POST " OPERATION_PREFIX "%s?", path,
                    op);
    return FAIL(STATUS_NOT_FOUND, "there is no route %.100s%s%s; /openapi.json lists them all",
                path, route ? ", but there is " : "", route ? route : "");
}

static bool takes(const struct op *op, const char *name)
{
    for (int i = 0; i < op_input_count(op); i++)
        if (strcmp(op->inputs[i].name, name) == 0)
            return true;
    for (int i = 0; i < op_param_count(op); i++)
        if (strcmp(op->params[i].name, name) == 0)
            return true;
    return false;
}

enum status hint_field(const struct op *op, const char *kind, const char *name,
                       const char *const *known)
{
    char others[160] = "", prefix[400];
    size_t length = 0;
    int count = 0;

    if (field_known(kind, name, known) == STATUS_OK)
        return STATUS_OK;
    if (!op || similar_name(name, known))
        return STATUS_INVALID_ARGUMENT;
    for (int i = 0; op_at(i); i++) {
        if (!takes(op_at(i), name) || op_at(i) == op)
            continue;
        /* A relative, as eigsh is of eigh, is named alone. */
        if (strlen(op->name) > 2 && strncmp(op_at(i)->name, op->name, 3) == 0) {
            count = 1;
            snprintf(others, sizeof others, "%s", op_at(i)->name);
            break;
        }
        if (++count <= MOST_LISTED)
            length += (size_t)snprintf(others + length, sizeof others - length, "%s%.20s",
                                       length ? ", " : "", op_at(i)->name);
    }
    if (count > 0 && count <= MOST_LISTED) {
        snprintf(prefix, sizeof prefix, "%s take%s '%.64s', and %s does not", others,
                 count == 1 ? "s" : "", name, op->name);
        error_prefix_detail(prefix);
    }
    return STATUS_INVALID_ARGUMENT;
}

enum status hint_fields(const struct op *op, json_t *object, const char *const *known)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        TRY(error_within(key, hint_field(op, "field", key, known)));
    return STATUS_OK;
}

enum status hint_method(const struct route *routes, const struct route *route, const char *name)
{
    for (; route->path && routes->path; routes++)
        for (int i = 0; i < MAX_ROUTE_PARAMS && routes->params[i]; i++)
            if (strcmp(routes->path, route->path) == 0 &&
                strcmp(routes->params[i]->name, name) == 0)
                return FAIL(STATUS_INVALID_ARGUMENT,
                            "%s takes no query parameter '%s'; that belongs to %s %s",
                            route->method, name, routes->method, routes->path);
    return STATUS_OK;
}
