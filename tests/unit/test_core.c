#include "tests/unit/rig.h"

#include <string.h>

static uint16_t half_of(enum dtype dtype, double value)
{
    uint16_t bits;

    dtype_store(dtype, &bits, (struct scalar){value, 0});
    return bits;
}

static double value_of(enum dtype dtype, uint16_t bits)
{
    return dtype_load(dtype, &bits).re;
}

Test(core, halves_round_to_nearest_even)
{
    cr_assert_eq(value_of(DTYPE_FLOAT16, 0x3c00), 1);
    cr_assert_eq(value_of(DTYPE_FLOAT16, 0x7bff), 65504);
    cr_assert_eq(value_of(DTYPE_FLOAT16, 0x8001), -0x1p-24);
    cr_assert_eq(value_of(DTYPE_BFLOAT16, 0x4049), 3.140625);
    cr_assert_eq(half_of(DTYPE_FLOAT16, 65519.99), 0x7bff);
    cr_assert_eq(half_of(DTYPE_FLOAT16, 65520), 0x7c00);
    for (enum dtype dtype = DTYPE_FLOAT16; dtype <= DTYPE_BFLOAT16; dtype++) {
        cr_assert(isnan(value_of(dtype, half_of(dtype, NAN))));
        for (uint16_t bits = 0; isfinite(value_of(dtype, bits + 1)); bits++) {
            double middle = (value_of(dtype, bits) + value_of(dtype, bits + 1)) / 2;

            REQUIRE(half_of(dtype, -value_of(dtype, bits)) == (bits | 0x8000) &&
                        half_of(dtype, middle) == bits + bits % 2 &&
                        half_of(dtype, nextafter(middle, 0)) == bits &&
                        half_of(dtype, nextafter(middle, INFINITY)) == bits + 1,
                    "%s near %#x", dtype_names[dtype], bits);
        }
    }
}

Test(core, integers_round_and_saturate)
{
    static const struct {
        enum dtype dtype;
        double value;
        int64_t stored;
    } cases[] = {{DTYPE_INT8, 2.5, 2},           {DTYPE_INT8, -3.5, -4}, {DTYPE_INT8, 300, 127},
                 {DTYPE_INT16, -1e9, -32768},    {DTYPE_UINT8, -1, 0},   {DTYPE_INT32, NAN, 0},
                 {DTYPE_INT64, 1e30, INT64_MAX}, {DTYPE_BOOL, 0.25, 1}};
    int64_t element;

    for (int i = 0; i < COUNT_OF(cases); i++) {
        dtype_store(cases[i].dtype, &element, (struct scalar){cases[i].value, 0});
        cr_assert(dtype_load_integer(cases[i].dtype, &element) == cases[i].stored, "case %d", i);
    }
}

Test(core, shapes_that_overflow_are_refused_even_when_empty)
{
    struct tensor t;

    cr_assert_eq(tensor_init(&t, DTYPE_INT8, SHAPE(INT64_C(1) << 32, INT64_C(1) << 32)),
                 STATUS_TOO_LARGE);
    cr_assert_eq(tensor_init(&t, DTYPE_INT8, SHAPE(0, INT64_MAX, 2)), STATUS_TOO_LARGE);
    OK(tensor_init(&t, DTYPE_INT8, SHAPE(0, INT64_C(1) << 40)));
    cr_assert_eq(tensor_bytes(&t), 0);
}

Test(core, pointers_grow_outwards_and_escape)
{
    char long_name[300] = "";

    error_within("steps", error_within_item(3, FAIL_AT(STATUS_INTERNAL, "a/b~", "why")));
    cr_assert_str_eq(error_last()->pointer, "/steps/3/a~1b~0");
    memset(long_name, 'x', sizeof long_name - 1);
    error_within("a", FAIL_AT(STATUS_INTERNAL, long_name, "%s not", error_last()->detail));
    cr_assert_str_eq(error_last()->pointer, "/a");
    cr_assert_str_eq(error_last()->detail, "why not");
}
