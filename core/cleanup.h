/*
 * A list of things to release, newest first. Whoever owns the list runs it; code that adds to it
 * never frees, so its error paths just return. One thread at a time. A zeroed list is empty.
 */
#pragma once

#include "core/status.h"

#include <stddef.h>

struct cleanup {
    struct cleanup_entry *newest;
};

/* Takes over `thing` even on failure, when it is released at once. */
enum status cleanup_add(struct cleanup *list, void (*release)(void *), void *thing);

/* Returns zeroed memory that the list will free, or NULL if there is none. */
void *cleanup_allocate(struct cleanup *list, size_t bytes);

/* Releases everything and leaves the list empty. */
void cleanup_run(struct cleanup *list);

/* Releases what was added since `earlier` was a copy of the list. */
void cleanup_rewind(struct cleanup *list, struct cleanup earlier);

/* Releases the things whose function is `release`, and moves all others to the list `rest`. */
void cleanup_split(struct cleanup *list, void (*release)(void *), struct cleanup *rest);
