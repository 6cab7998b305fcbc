/*
 * Parameters: how one is declared, and the value that it takes in a call. Reading, error wording
 * and the OpenAPI entry all come from the declaration. Plain data.
 */
#pragma once

#include "core/tensor.h"

enum param_type {
    PARAM_BOOL,     /* in `integer` */
    PARAM_INTEGER,  /* in `integer`, from `min` to `max` */
    PARAM_SECONDS,  /* a positive number up to `max`, in `scalar` */
    PARAM_TEXT,     /* a string, in `text` */
    PARAM_SCALAR,   /* a finite number or [re, im], in `scalar` */
    PARAM_ELEMENT,  /* the same, or a bool, NaN or an infinity; an integer is also in `whole` */
    PARAM_REAL,     /* a number from `min` to `max`, in `scalar` */
    PARAM_ORDER,    /* a norm's: a number or an infinity in `scalar`, or one of `choices` */
    PARAM_INTEGERS, /* a list of any length up to MAX_RANK; an integer is a list of one */
    PARAM_CHOICE,   /* one of `choices`, its place in `integer` */
    PARAM_PER_AXIS, /* an integer for every axis or one for each, from `min` to `max` */
    PARAM_PADDING,  /* the same, or a [before, after] pair for each axis, or one of `choices` */
};

struct param_value {
    bool given;
    int64_t integer;
    struct scalar scalar;
    const char *text; /* borrowed from where it was read */
    wide_int whole;
    bool is_choice;
    /* For lists: */
    bool paired;                /* some entry is a pair */
    int axes;                   /* 0 when `integer` stands for every axis */
    int64_t pairs[MAX_RANK][2]; /* a lone integer is stored twice */
};

struct param {
    const char *name;
    enum param_type type;
    const char *doc;
    const char *const *choices; /* ends with NULL */
    int64_t min, max;
    bool required;
    bool no_default;        /* absence means something that `doc` explains */
    struct scalar fallback; /* otherwise the default; for a choice, its place */
};

static inline struct param_value param_default(const struct param *param)
{
    return (struct param_value){.integer = (int64_t)param->fallback.re, .scalar = param->fallback};
}

/* Side 0 (before) or 1 (after) of a per-axis value. */
static inline int64_t param_along(const struct param_value *value, int axis, int side)
{
    return value->axes ? value->pairs[axis][side] : value->integer;
}
