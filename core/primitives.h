/*
 * The arguments of the primitives in mathematics.h. They are plain data that owns nothing, and have
 * a header of their own so that kernels can take them by value.
 */
#pragma once

#include "core/walk.h"

#include <stdalign.h>

/* The part of each matrix that a primitive reads. */
enum part {
    PART_ALL,
    PART_LOWER,
    PART_UPPER,
    PART_HERMITIAN /* the lower triangle, mirrored, with a diagonal that is taken as real */
};

enum element_test {
    IS_NON_FINITE,
    IS_ZERO,
    IS_NONZERO,
    IS_FRACTIONAL, /* the real or imaginary part is not a finite whole number */
    IS_EXTREME     /* not 0, but so small or large that its type may not hold its reciprocal */
};

/* A conversion whose losses find_lost, in mathematics.h, looks for. */
struct conversion {
    enum dtype dtype;
    bool exact; /* an integer that is rounded counts as lost too */
};

/* The right-hand sides that a condition estimate tries. */
enum probe {
    PROBE_IDENTITY,
    PROBE_UNIFORM,    /* 1/n everywhere */
    PROBE_SIGNS,      /* x/|x| for each current element x, and 1 where x is 0 */
    PROBE_PEAK,       /* 1 at the first largest current element, and 0 elsewhere */
    PROBE_ALTERNATING /* (-1)^i (1 + i/(n-1)) 2/(3n), whose 1-norm is 1 */
};

/*
 * Computes c = alpha·a·b + beta·c for a [batch, m, k], b [batch, k, n] and c [batch, m, n]. None is
 * empty, BLAS can address all three, and c is row-major. Only a column-major operand may be
 * conjugated. c has the type of a and b, or float32 for a half type, and is not read if beta is 0.
 */
struct gemm {
    struct tensor a, b, c;
    bool conjugate_a, conjugate_b;
    struct scalar alpha, beta;
    bool tf32;
};

/* The most rows that a GPU gives to a warp, and to a block, if it has the shared memory. */
enum { LARGEST_SMALL_SOLVE = 64, LARGEST_BLOCK_SOLVE = 160 };

enum small_output {
    SMALL_SOLUTION, /* the x of a·x = b, or the inverse if b has no data */
    SMALL_PIVOTS,   /* the factors' diagonal [batch, n], with the permutation's sign on the first */
    SMALL_LOWER,    /* Cholesky's l, and in the next lᴴ */
    SMALL_UPPER
};

/*
 * Factors matrices of up to LARGEST_BLOCK_SOLVE rows: by LU, by Cholesky's method if `part` is
 * Hermitian, and not at all if it is a triangle. a and b have any strides, and are the operands of
 * the walk `batch`. `out` is packed and row-major.
 */
struct small_solve {
    enum small_output gives;
    enum part part;
    struct tensor out;
    bool check, transposed;
    struct tensor a, b;
    struct walk batch;
};

/* Selects the triangular system that trsm solves with a square matrix. */
struct triangle {
    bool upper;
    bool adjoint;
    bool unit_diagonal;
};

enum { CONV_AXES = 3 };

struct conv_axis {
    int64_t input, kernel, output;
    int64_t stride, dilation;
    int64_t before, after; /* the zero padding at each end of the input */
};

/*
 * Cross-correlates x [batch, channels, …] with w [filters, channels/groups, …] into y
 * [batch, filters, …]. All are packed, row-major and of one real type; w and y are not empty. With
 * fewer than three spatial axes, the first entries of `axis` have length 1.
 */
struct conv {
    struct tensor x, w, y;
    int64_t batch, channels, filters, groups;
    struct conv_axis axis[CONV_AXES];
    bool accumulate; /* add to y rather than overwrite it; not for a half type */
    bool tf32;
};

/* The axes of the tensors that fft takes. It transforms the three from FFT_FIRST to FFT_LAST. */
enum { FFT_OUTER, FFT_FIRST, FFT_LAST = FFT_FIRST + 2, FFT_INNER, FFT_RANK };

enum window_kind {
    WINDOW_MAX,
    WINDOW_MEAN,
    WINDOW_PADDED_MEAN, /* the padding counts as zeros */
    WINDOW_WEIGHTED     /* cross-correlation with w */
};

/*
 * The rounding noise of an FFT convolution. Its errors are within a few epsilons of each plane's
 * level, which is (per_norm·‖x‖ + peak + underflow)/scale. The plane's noise floor is `ratio` times
 * the level, but 0 for a level under `exact_below`, and else infinite under `summed_below`.
 */
struct noise {
    const double *norms, *peaks, *scale;
    double per_norm, underflow, ratio, exact_below, summed_below;
    bool scale_per_plane; /* otherwise all planes share one scale */
};

/* PASS_MARK and PASS_REPAIR correct a WINDOW_WEIGHTED result that an FFT has written to y. */
enum window_pass {
    PASS_WRITE,
    PASS_MARK,  /* stores NaN where an output and its sampled terms are below the noise floor */
    PASS_REPAIR /* recomputes only the outputs that are not finite */
};

/*
 * Slides a window over each packed, row-major plane of x to compute a plane of y. Taps outside the
 * plane are skipped. Only the `count` outputs from `first` on are written.
 */
struct window {
    enum window_kind kind;
    struct tensor x, w, y;
    struct conv_axis axis[CONV_AXES];
    int64_t first, count;
    bool flips; /* w is read in reverse order */
    /*
     * If this is 0, w is one kernel, and x has as many planes as y. Otherwise w is a bank of them,
     * and this many leading axes of x and w broadcast to those of y.
     */
    int bank_axes;
    enum window_pass pass;
    /* PASS_MARK covers all of y, and adds to `inaccurate` the outputs that it leaves as NaN. */
    struct noise noise;
    int64_t *inaccurate;
};

static inline int64_t window_plane_outputs(const struct window *window)
{
    return window->axis[0].output * window->axis[1].output * window->axis[2].output;
}

/*
 * Stably sorts each row of x [rows, n], which has a real type, with NaN as the largest. `topk`
 * gives only as many as `values` has columns. All are packed. `sort` skips an output that has no
 * data.
 */
struct sort {
    struct tensor x, values, indices;
    bool descending;
};

/*
 * Searches a sorted vector, which may be empty, for each element of x. Both are packed and of one
 * type; complex numbers sort by their real parts first. An int64 `out` gets the index before or
 * after the equal elements, and a bool one whether there are any.
 */
struct search {
    struct tensor sorted, x, out;
    bool goes_right;
};

enum { INDEXING_VALUES, INDEXING_INDICES, INDEXING_INDEXED, INDEXING_OTHERWISE, INDEXING_OPERANDS };

/*
 * Pairs each of the values with an element of the indexed tensor: the one at that operand's offset
 * in the walk, plus the index times `stride`. An index out of range is skipped. In a gather,
 * INDEXING_OTHERWISE may have data, and then stands in wherever the index is negative.
 */
struct indexing {
    struct walk walk;
    void *data[INDEXING_OPERANDS];
    enum dtype dtype, index_dtype;
    int64_t length, stride; /* of the indexed axis */
};

enum scatter_mode {
    SCATTER_POSITION, /* keeps the last step of the walk in a vector of `dtype`; reads no values */
    /* The target of the next three has 64 bits for each part, whatever the values' type is. */
    SCATTER_ADD,
    SCATTER_MIN,
    SCATTER_MAX,
    SCATTER_STORE /* copies the values, which must be equal where the indices are */
};

enum { NONZERO_TILE = 2048 };

/*
 * If `out` has no data, this counts the true elements in each tile of a packed mask. Otherwise it
 * takes the cumulative sums of those counts, and writes the elements' indices to out [count, rank].
 */
struct nonzero {
    struct tensor mask, out;
    int64_t *counts;
};

enum { MAX_LOOP_DEPTH = 4 };

enum generate_rule {
    GENERATE_KEEP_LOWER, /* zeroes the other triangle of a stack, packed in either layout */
    GENERATE_KEEP_UPPER,
    GENERATE_COUNT_UP, /* the index along the last axis */
    GENERATE_UNIFORM,  /* real and imaginary parts in [0, 1), with `width` random bits */
    GENERATE_NORMAL,
    GENERATE_SWAP_SIGNS,   /* ±1s that multiply to the sign of each permutation `in` [batch, n] */
    GENERATE_UNPACK_PAIRS, /* makes LAPACK's real eigenvectors `in` complex, using `values` */
    GENERATE_SPARSE_DIAGONAL,
    GENERATE_SPARSE_ROW_SIZES, /* the largest magnitude in each row */
    GENERATE_SPARSE_ROW_SUMS,  /* of the magnitudes */
    GENERATE_COLLECT, /* copies `in`, in words of `width` bytes, to a pass's row of `out` */
    GENERATE_SCATTER  /* copies the entries of `sparse`, of `width` bytes, to a zeroed matrix */
};

/*
 * Applies a rule at `count` indices. They number the elements of `out`, which is packed, in memory
 * order. For GENERATE_SCATTER they number the entries of `sparse`.
 */
struct generator {
    enum generate_rule rule;
    struct tensor out, in, values;
    struct csr sparse;
    uint64_t seed;
    int64_t width, count;
    /* The indices of the loops round a random step, or of the one that collects, on the device. */
    const int64_t *passes[MAX_LOOP_DEPTH];
    int64_t every; /* only passes whose index this divides are collected */
};

/*
 * Computes y = a·x, or aᵀ·x, where a has at least one entry. x and y are whole scratch matrices,
 * packed in the same order. All three have the same one of the four BLAS types.
 */
struct spmm {
    struct csr a;
    bool transposed;
    struct tensor x, y;
    /* This starts as NULL. The backend keeps scratch here for repeats of the same product. */
    void *prepared;
};

/*
 * Computes out = b - a·x, or a·x if b has no data, in twice double precision. a is square. The rest
 * are packed column-major [1, n, k]. All are float64, or all complex128, and `out` is not x.
 */
struct sparse_residual {
    struct csr a;
    struct tensor x, b, out;
    double *bounds; /* unless NULL, gets about |a|·|x| + |b| */
};

/* The scalars of one system in an iterative solver. They start as zeros. */
struct krylov_system {
    /* The complex fields come first, since tensors over them must be aligned. */
    alignas(DTYPE_MAX_SIZE) struct scalar factor; /* the output of a stage, whose inputs follow */
    struct scalar dot;
    double norm, scale;            /* the norm of a vector, and that of b */
    double unweighted;             /* the plain norm of the residual, when `norm` is weighted */
    struct scalar carried;         /* cg's rᴴz, or the last of gmres's right-hand sides */
    double limit, residual, start; /* `start` is the residual when a gmres cycle began */
    double absolute;               /* atol, in the units of the norms */
    double weighted;               /* the weighted residual at the last KRYLOV_REFINE */
    double aim;                    /* the iteration stops at this multiple of `limit` */
    int64_t iterations, columns;
    int64_t polishes, polish_end; /* how often it has gone on past its limit, and until when */
    bool active;
};

enum krylov_stage {
    KRYLOV_BEGIN,  /* takes ‖r‖, ‖b‖ and atol, and sets the convergence limit */
    KRYLOV_REFINE, /* takes both norms of r, and decides whether to go on in the weighted one */
    CG_DIRECTION,  /* takes ‖r‖ and rᴴz, and outputs the weight of the previous direction */
    CG_LENGTH,     /* takes pᴴap, and outputs the step length */
    GMRES_RESTART, /* takes ‖r‖, and outputs the factor that normalises r */
    GMRES_EXTEND,  /* takes a vector's coefficients and remaining norm; outputs 1/norm */
    GMRES_SOLVE    /* sets the coefficients of the correction */
};

struct krylov {
    enum krylov_stage stage;
    struct krylov_system *systems;
    int64_t count;
    double rtol;
    /* Only gmres uses the remaining fields. */
    int64_t restart;
    struct tensor coefficients; /* [count, restart, 1] */
    struct scalar *hessenbergs; /* [count, restart + 3, restart] */
};

/*
 * Decomposes and overwrites a stack `a` of packed column-major square matrices. It computes the
 * vectors whose tensors have data. `info`, int32 [batch], is nonzero where it did not converge.
 */
struct spectral {
    struct tensor a, values, left, right, info;
};
