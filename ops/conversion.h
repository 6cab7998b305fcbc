/*
 * Checks that an input survives its conversion to another type. They look at its elements, and so
 * wait for the device, only where the two types and the known magnitudes leave that open.
 */
#pragma once

#include "ops/op.h"

/* The first element that a conversion loses. */
struct loss {
    bool found;
    char place[sizeof(struct shape_text) + 16]; /* as "[2, 3]", to follow the input's name */
    char value[64];
};

enum status conversion_find_loss(struct ctx *ctx, const struct call *call, int input,
                                 struct conversion conversion, struct loss *loss);

/* Fails if a finite element of the input would become infinite in a floating type. */
enum status conversion_require_finite(struct ctx *ctx, const struct call *call, int input,
                                      enum dtype dtype);

/* Whether the input is known to neither overflow nor underflow in the call's type. */
bool conversion_is_in_range(const struct call *call, int input);

/* Whether every value of bool or an integer type is one of another such type. */
static inline bool holds_integers(enum dtype outer, enum dtype inner)
{
    return dtype_lowest(outer) <= dtype_lowest(inner) &&
           dtype_highest(outer) >= dtype_highest(inner);
}
