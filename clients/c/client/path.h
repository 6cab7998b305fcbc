/* Finding and placing JSON values by the paths that linalgd.h describes. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Gives a borrowed value, or NULL. */
json_t *path_get(json_t *root, const char *path);

/* Takes `value`, and makes the objects and lists that lead to it. Fails if the place is taken, or
 * would leave a gap in a list. */
bool path_put(json_t *root, const char *path, json_t *value);
