/*
 * Reads declared parameters from a JSON object and the query string. Text values are borrowed from
 * those. It keeps no state.
 */
#pragma once

#include "api/json/query.h"
#include "ops/op.h"

#include <jansson.h>

enum { MAX_KNOWN_NAMES = 80 };

/* This is a NULL-terminated list of borrowed names. A zeroed list is empty. */
struct names {
    int count;
    const char *names[MAX_KNOWN_NAMES + 1];
};

void names_add(struct names *names, const char *name);
void names_add_all(struct names *names, const char *const *more); /* `more` ends with NULL */
void names_add_inputs(struct names *names, const struct op *op);
void names_add_params(struct names *names, const struct param *params, int count);

/* Returns the index of the first parameter of that name, or -1. `query` may be NULL. */
int query_index(const struct query *query, const char *name);

/* Fills `values` from `object` and `query`, either of which may be NULL, or from the defaults. */
enum status params_read(const struct param *params, int count, const json_t *object,
                        const struct query *query, struct param_value *values);
