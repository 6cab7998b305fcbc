/*
 * Arithmetic that reads the same for real and complex elements. Unlike cuda::std::complex it has no
 * branches for infinities, since its users take only finite numbers.
 */
#pragma once

#include "kernels/common.cuh"

template <typename R>
struct alignas(2 * sizeof(R)) complex {
    R re, im;

    complex() = default;

    __device__ complex(R real, R imaginary = 0) : re(real), im(imaginary)
    {
    }

    __device__ friend complex operator-(complex a)
    {
        return {-a.re, -a.im};
    }

    __device__ friend complex operator+(complex a, complex b)
    {
        return {a.re + b.re, a.im + b.im};
    }

    __device__ friend complex operator-(complex a, complex b)
    {
        return {a.re - b.re, a.im - b.im};
    }

    __device__ friend complex operator*(complex a, complex b)
    {
        return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    }

    __device__ friend complex operator*(complex a, R b)
    {
        return {a.re * b, a.im * b};
    }

    __device__ friend complex operator/(complex a, R b)
    {
        return {a.re / b, a.im / b};
    }

    /* This is Smith's method, which never squares the divisor. */
    __device__ friend complex operator/(complex a, complex b)
    {
        if (fabs(b.re) < fabs(b.im)) {
            a = {a.im, -a.re};
            b = {b.im, -b.re};
        }

        R ratio = b.im / b.re;

        return complex{a.re + a.im * ratio, a.im - a.re * ratio} / (b.re + b.im * ratio);
    }
};

template <typename T>
struct real_type {
    using type = T;
};

template <typename R>
struct real_type<complex<R>> {
    using type = R;
};

template <typename T>
using real_of = typename real_type<T>::type;

template <typename T>
__device__ real_of<T> real_part(T x)
{
    if constexpr (std::is_floating_point_v<T>)
        return x;
    else
        return x.re;
}

template <typename R>
constexpr R epsilon = sizeof(R) == 4 ? 0x1p-23 : 0x1p-52;

/* A number of size near 1 can be divided by this, even after a few thousand are summed. */
template <typename R>
constexpr R least_size = sizeof(R) == 4 ? 0x1p-100 : 0x1p-970;

template <typename T>
__device__ T conjugate(T x)
{
    if constexpr (std::is_floating_point_v<T>)
        return x;
    else
        return {x.re, -x.im};
}

template <typename T>
__device__ real_of<T> modulus(T x)
{
    if constexpr (std::is_floating_point_v<T>)
        return fabs(x);
    else
        return hypot(x.re, x.im);
}

template <typename T>
__device__ real_of<T> squared(T x)
{
    if constexpr (std::is_floating_point_v<T>)
        return x * x;
    else
        return x.re * x.re + x.im * x.im;
}

/* Returns x over its modulus, or ±1 if that is too small to have all its digits. */
template <typename T>
__device__ T phase(T x)
{
    if constexpr (std::is_floating_point_v<T>) {
        return copysign(T(1), x);
    } else {
        real_of<T> size = modulus(x);

        return size > least_size<real_of<T>> ? x / size : T(phase(x.re));
    }
}

template <typename R>
__device__ complex<R> square_root(complex<R> x)
{
    R large = sqrt((modulus(x) + fabs(x.re)) / 2), small = large > 0 ? x.im / (2 * large) : 0;

    return x.re >= 0 ? complex<R>{large, small} : complex<R>{fabs(small), copysign(large, x.im)};
}

/* Returns |re| + |im|, by which LAPACK compares pivots. */
template <typename T>
__device__ real_of<T> size_of(T x)
{
    if constexpr (std::is_floating_point_v<T>)
        return fabs(x);
    else
        return fabs(x.re) + fabs(x.im);
}

/* Calls `body` with a value of the type for one of LAPACK's four. */
template <typename Body>
auto dispatch_number(dtype type, Body body)
{
    switch (type) {
    case DTYPE_FLOAT32:
        return body(float{});
    case DTYPE_FLOAT64:
        return body(double{});
    case DTYPE_COMPLEX64:
        return body(complex<float>{});
    default:
        return body(complex<double>{});
    }
}
