/*
 * Fails for an unknown route, operation or field, and points to what was probably meant: under
 * another library's name, or in another operation or method. It keeps no state.
 */
#pragma once

#include "api/http/route.h"

#include <jansson.h>

enum status hint_route(const struct route *routes, const char *path);

/* The name is that of a program's step. */
enum status hint_operation(const char *name);

/* Fails unless `name` is among `known`. `kind` is what to call it, and `op` may be NULL. */
enum status hint_field(const struct op *op, const char *kind, const char *name,
                       const char *const *known);

/* Does that for each key of an object. */
enum status hint_fields(const struct op *op, json_t *object, const char *const *known);

/* Fails if this query parameter belongs to another method of the route's path. */
enum status hint_method(const struct route *routes, const struct route *route, const char *name);
