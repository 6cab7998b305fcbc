/*
 * The helpers that all formulas share. A formula computes one element of a result, in C that is
 * also CUDA C++, so both backends compile the same arithmetic and supply only the loops. Unless
 * they say otherwise, formulas work in double precision and round once. They have no state.
 */
#pragma once

#include "core/elements/encoding.h"
#include "core/primitives.h"

/* A second copy of each sum is multiplied by this, so that finite terms cannot overflow it. */
#define SUM_SHRINK 0x1p-64

FORMULA double scalar_abs(struct scalar x)
{
    return x.im == 0 ? fabs(x.re) : hypot(x.re, x.im);
}

/* Returns the magnitude of the larger part, which unlike the modulus never overflows. */
FORMULA double scalar_size(struct scalar x)
{
    return fmax(fabs(x.re), fabs(x.im));
}

FORMULA struct scalar scalar_ldexp(struct scalar x, int exponent)
{
    return scalar_of(ldexp(x.re, exponent), ldexp(x.im, exponent));
}

/* Returns sum/count. If the sum overflowed, it uses `shrunk`, which is the sum times SUM_SHRINK. */
FORMULA double sum_over(double sum, double shrunk, double count)
{
    if (!isfinite(sum))
        return shrunk / count / SUM_SHRINK;
    return count == 1 ? sum : sum / count;
}

FORMULA struct scalar scalar_conj(struct scalar x)
{
    return scalar_of(x.re, -x.im);
}

FORMULA struct scalar scalar_add(struct scalar a, struct scalar b)
{
    return scalar_of(a.re + b.re, a.im + b.im);
}

FORMULA struct scalar scalar_subtract(struct scalar a, struct scalar b)
{
    return scalar_of(a.re - b.re, a.im - b.im);
}

FORMULA struct scalar scalar_multiply(struct scalar a, struct scalar b)
{
    if (a.im == 0 && b.im == 0) /* a real infinity must not get a NaN imaginary part */
        return scalar_of(a.re * b.re, 0);
    return scalar_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/* Returns a power of two that scales x away from overflow and underflow. */
FORMULA double inward_scale(struct scalar x)
{
    double size = scalar_size(x);

    return size > 0x1p1020 ? 0.25 : size < 0x1p-900 ? 0x1p110 : 1;
}

/* Divides by Smith's method, which never squares the divisor. */
FORMULA struct scalar scalar_divide(struct scalar a, struct scalar b)
{
    if (b.im == 0)
        return scalar_of(a.re / b.re, a.im / b.re);

    double above = inward_scale(a), below = inward_scale(b);

    a = scalar_of(a.re * above, a.im * above);
    b = scalar_of(b.re * below, b.im * below);
    if (fabs(b.re) < fabs(b.im)) {
        a = scalar_of(a.im, -a.re);
        b = scalar_of(b.im, -b.re);
    }

    double ratio = b.im / b.re;
    double divisor = b.re + b.im * ratio, back = below / above;

    return scalar_of((a.re + a.im * ratio) / divisor * back,
                     (a.im - a.re * ratio) / divisor * back);
}

FORMULA struct scalar scalar_divide_or_zero(struct scalar a, struct scalar b)
{
    return b.re == 0 && b.im == 0 ? b : scalar_divide(a, b);
}
