/* Householder reflectors, with LAPACK's signs. */
#pragma once

#include "kernels/dense/number.cuh"

/*
 * h = I - tau·v·vᴴ, for which hᴴ turns a vector x into `beta` times the first axis. v starts with
 * 1, and its other elements are those of x times `shrink`.
 */
template <typename T>
struct reflector {
    T beta, tau, shrink;

    /* `rest` sums the squares after x's first element. It is ignored if it is nothing beside 1. */
    __device__ reflector(T first, real_of<T> rest)
    {
        using R = real_of<T>;
        constexpr R NEGLIGIBLE = sizeof(R) == 4 ? 0x1p-100 : 0x1p-900;
        R length = sqrt(squared(first) + rest);
        bool is_done = rest + squared(first - T(real_part(first))) < NEGLIGIBLE;

        length = -copysign(length, real_part(first));
        beta = is_done ? real_part(first) : length;
        tau = is_done ? T(0) : (beta - first) / length;
        shrink = is_done ? T(0) : T(1) / (first - beta);
    }
};
