/* Finds the name that a mistaken one probably stands for. It keeps no state. */
#pragma once

#include <stdint.h>

/* Counts the edits between two names, ignoring case. */
int64_t similar_distance(const char *a, const char *b);

/*
 * Returns the one of `known`, which ends with NULL, that `name` misspells or that other libraries
 * call so; or NULL if none is near.
 */
const char *similar_name(const char *name, const char *const *known);

/* Returns what to give for a value that SciPy has, or NULL. */
const char *similar_choice(const char *value);

/* `theirs` is words with spaces between them. A table of these ends with NULLs. */
struct synonyms {
    const char *ours, *theirs;
};

/* Returns the next `ours` that the name is a synonym of, and moves past it; or NULL. */
const char *similar_synonym(const char *name, const struct synonyms **next);
