/*
 * The scalar arithmetic of cg and gmres for one system, which stays on the device. A finished
 * system gets factors of 0, so the vector updates of all systems leave it unchanged. See formula.h.
 */
#pragma once

#include "core/elements/formula.h"

FORMULA void set_residual(struct krylov_system *system, double residual)
{
    system->residual = residual;
    system->active = residual > system->aim * system->limit && isfinite(residual) &&
                     (system->polishes == 0 || system->iterations < system->polish_end);
}

/*
 * A recurrence that has only just converged may leave the true residual a little above the limit.
 * The iteration then aims at half the limit, but only briefly, since rounding may forbid that.
 */
FORMULA void polish(struct krylov_system *system)
{
    enum { MOST_POLISHES = 3, MOST_EXCESS = 16, LEAST_ITERATIONS = 20 };
    double excess = system->unweighted / system->limit;

    system->active = (system->residual <= system->limit || system->polishes > 0) &&
                     system->polishes < MOST_POLISHES && excess > 1 && excess < MOST_EXCESS;
    if (!system->active)
        return;
    system->polishes++;
    system->polish_end = system->iterations + system->iterations / 4 + LEAST_ITERATIONS;
    system->aim = system->norm / system->unweighted / 2;
}

/* Applies the Givens rotation (cosine, sine), whose sine is real, to the pair (upper, lower). */
FORMULA void rotate(const struct scalar *rotation, struct scalar *upper, struct scalar *lower)
{
    struct scalar turned = scalar_add(scalar_multiply(scalar_conj(rotation[0]), *upper),
                                      scalar_multiply(rotation[1], *lower));

    *lower =
        scalar_subtract(scalar_multiply(rotation[0], *lower), scalar_multiply(rotation[1], *upper));
    *upper = turned;
}

/* The least-squares problem of one system, stored as `restart` + 3 columns of length `restart`. */
struct hessenberg {
    struct scalar *triangle, *rotations, *sides;
};

FORMULA struct hessenberg hessenberg_of(const struct krylov *krylov, int64_t index)
{
    int64_t m = krylov->restart;
    struct scalar *own = krylov->hessenbergs + index * m * (m + 3);
    struct hessenberg parts = {own, own + m * m, own + m * (m + 2)};

    return parts;
}

/* Adds a column to the Hessenberg matrix, and rotates the matrix back to triangular form. */
FORMULA void gmres_extend(const struct krylov *krylov, int64_t index)
{
    struct krylov_system *system = &krylov->systems[index];
    struct hessenberg h = hessenberg_of(krylov, index);
    int64_t j = system->columns;
    struct scalar *column = h.triangle + j * krylov->restart;
    struct scalar beyond = {0, 0};

    for (int64_t i = 0; i <= j; i++)
        column[i] = element_load(&krylov->coefficients, index * krylov->restart + i);
    for (int64_t i = 0; i < j; i++)
        rotate(h.rotations + 2 * i, &column[i], &column[i + 1]);

    double length = hypot(scalar_abs(column[j]), system->norm);

    system->iterations++;
    if (length == 0) { /* a is singular on this space, so the cycle cannot improve x */
        system->active = false;
        return;
    }
    h.rotations[2 * j] = scalar_divide(column[j], scalar_of(length, 0));
    h.rotations[2 * j + 1] = scalar_of(system->norm / length, 0);
    column[j] = scalar_of(length, 0);
    h.sides[j] = system->carried;
    rotate(h.rotations + 2 * j, &h.sides[j], &beyond);
    system->carried = beyond;
    system->columns++;
    set_residual(system, scalar_abs(beyond));
}

/* Finds the coefficients of the basis vectors by back substitution. */
FORMULA void gmres_solve(const struct krylov *krylov, int64_t index)
{
    struct hessenberg h = hessenberg_of(krylov, index);
    int64_t m = krylov->restart;

    for (int64_t j = m - 1; j >= 0; j--) {
        struct scalar weight = {0, 0};

        if (j < krylov->systems[index].columns) {
            weight = scalar_divide(h.sides[j], h.triangle[j * m + j]);
            for (int64_t i = 0; i < j; i++)
                h.sides[i] =
                    scalar_subtract(h.sides[i], scalar_multiply(h.triangle[j * m + i], weight));
        }
        element_store(&krylov->coefficients, index * m + j, weight);
    }
}

FORMULA void krylov_step(const struct krylov *krylov, int64_t index)
{
    struct krylov_system *system = &krylov->systems[index];
    struct scalar factor = {0, 0};

    switch (krylov->stage) {
    case KRYLOV_BEGIN:
        system->limit = fmax(system->absolute, krylov->rtol * system->scale);
        system->aim = 1;
        set_residual(system, system->norm);
        break;
    case KRYLOV_REFINE:
        if (system->unweighted < system->absolute) /* atol is about the plain residual */
            system->norm = system->unweighted;
        /* Continue if the weights reveal an error that the plain norm hid, while it halves. */
        system->active = system->residual <= system->limit &&
                         system->norm > fmax(system->limit, 2 * system->unweighted) &&
                         (system->weighted == 0 || system->norm < system->weighted / 2);
        if (!system->active)
            polish(system);
        system->weighted = system->norm;
        system->carried = scalar_of(0, 0);
        if (system->active)
            set_residual(system, system->norm);
        break;
    case CG_DIRECTION:
        if (system->active) {
            factor = scalar_divide_or_zero(system->dot, system->carried);
            system->carried = system->dot;
            set_residual(system, system->norm);
        }
        break;
    case CG_LENGTH:
        if (system->active) {
            factor = scalar_divide_or_zero(system->carried, system->dot);
            system->iterations++;
        }
        break;
    case GMRES_RESTART:
        /* If only the recurrence has converged, continue while the true residual halves. */
        if (system->residual > system->aim * system->limit)
            set_residual(system, system->norm);
        else
            system->active = system->norm > system->limit && system->norm < system->start / 2;
        system->start = system->norm;
        system->carried = scalar_of(system->norm, 0);
        system->columns = 0;
        factor.re = system->active ? 1 / system->norm : 0;
        break;
    case GMRES_EXTEND:
        if (system->active)
            gmres_extend(krylov, index);
        factor.re = system->active ? 1 / system->norm : 0;
        break;
    case GMRES_SOLVE:
        gmres_solve(krylov, index);
        break;
    }
    system->factor = factor;
}
