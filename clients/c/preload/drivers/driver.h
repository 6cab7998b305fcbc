/* What it takes to do a family of routines on the server. */
#pragma once

#include "clients/c/preload/drivers/call.h"
#include "clients/c/preload/drivers/program.h"

/* Work is counted in the flops of a large real product that would take as long. The seconds are
 * those of a factorisation's many small steps, which more cores do not speed up. The local figures
 * are those of a fast machine, so that a call is not sent on a poor guess. */
struct size {
    int64_t side;    /* the shortest, which LINALGD_MIN_SIDE is compared with */
    double elements; /* that travel, in both directions */
    double local_work, remote_work;
    double local_seconds, remote_seconds;
    double least_workspace; /* LWORK's documented minimum; 0 if only a query can tell */
};

struct driver {
    /* Fails if an argument is invalid, or if the server cannot do this in LAPACK's form. It reads
     * no array, and must be quick, since every call comes here. */
    bool (*measure)(const struct call *call, struct size *size);

    void (*describe)(const struct call *call, struct program *program);

    /* May be NULL. Writes what the outputs do not cover. Or it writes nothing and fails, if
     * rounding could have made the local library report a different outcome. */
    bool (*finish)(const struct call *call, struct program *program);
};

extern const struct driver driver_gemm, driver_syrk, driver_herk, driver_getrf, driver_getrs,
    driver_potrf, driver_potrs, driver_syev, driver_gesvd, driver_gelsd;

/* Factors the Hermitian argument `name`, already the program's `value`, as the value `l`, and
 * overwrites the argument with its factor. */
void cholesky_describe(const struct call *call, struct program *program, enum argument name,
                       const char *value);
bool cholesky_is_clear(const struct call *call, const struct program *program, enum argument name);
