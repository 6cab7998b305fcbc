/*
 * Reads single values from a request's JSON, as leniently as common JSON libraries need. `name` is
 * what an error message calls the value, and the caller adds the JSON pointer. It keeps no state.
 */
#pragma once

#include "ops/param.h"

#include <jansson.h>

/* Returns an object's member, or NULL if it is absent or null. */
json_t *field_get(const json_t *object, const char *name);

/* Returns x for a list [x] of one scalar, which is how R writes scalars, and otherwise `value`. */
json_t *field_unboxed(json_t *value);

/* field_text describes a value briefly, for an error message. */
struct value_text {
    char text[80];
};

struct value_text field_text(const json_t *value);

/* Returns the index of `name` in `names`, which ends with NULL, or -1. */
int64_t field_index(const char *name, const char *const *names);

void field_record_unknown(const char *kind, const char *name, const char *const *known);

/* Fails for an unknown name, and suggests one of `known`, which ends with NULL, if it is near. */
static inline enum status field_unknown(const char *kind, const char *name,
                                        const char *const *known)
{
    field_record_unknown(kind, name, known);
    return STATUS_INVALID_ARGUMENT;
}

/* Fails for a name that is not among `known`. */
enum status field_known(const char *kind, const char *name, const char *const *known);

/* Fails for a key of the object that is not among `known`. */
enum status fields_known(json_t *object, const char *const *known);

/* Does the same but ignores null members, since typed clients send every field of their struct. */
enum status fields_known_unless_null(json_t *object, const char *kind, const char *const *known);

/* Reads a JSON number, "NaN", "Infinity" or "-Infinity". Returns false for anything else. */
bool field_number(const json_t *value, double *number);

/* Reads a whole number exactly, saturating beyond ±2^100. Returns false for anything else. */
bool field_whole_number(const json_t *value, wide_int *number);
bool field_whole_double(double value, wide_int *number);

/* Reads an integer that is written as a string, as JavaScript must write a large one. */
bool field_quoted_integer(const json_t *value, wide_int *number);

enum status field_integer(json_t *value, const char *name, int64_t min, int64_t max,
                          int64_t *integer);

/* Sets `index` to a string's index in `choices`, which ends with NULL. */
enum status field_choice(json_t *value, const char *name, const char *const *choices,
                         int64_t *index);

/* Reads a string. The JSON value still owns the text. */
enum status field_string(json_t *value, const char *name, const char **text);

/* Requires a list, an object or NULL. Some languages write an empty map as [], so that passes. */
enum status field_container(const json_t *value, const char *name, json_type type);

/* Reads a member as field_choice does, and adds its pointer. An absent one leaves `index` alone. */
enum status field_get_choice(const json_t *object, const char *name, const char *const *choices,
                             int64_t *index);
