/* Small helpers with no state, safe on any thread. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

static inline int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit;
}

/* Writes a number and a NUL, and returns the NUL's address. This is much quicker than printf. */
static inline char *write_decimal(char *text, int64_t number)
{
    if (number < 0)
        *text++ = '-';
    if (number / 10 != 0)
        text = write_decimal(text, llabs(number / 10));
    text[0] = (char)('0' + llabs(number % 10));
    text[1] = '\0';
    return text + 1;
}

/* Returns seconds on the monotonic clock, which every deadline and duration uses. */
static inline double clock_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline struct timespec clock_timespec(double seconds)
{
    struct timespec time;

    time.tv_sec = (time_t)seconds;
    time.tv_nsec = (long)((seconds - (double)time.tv_sec) * 1e9);
    return time;
}
