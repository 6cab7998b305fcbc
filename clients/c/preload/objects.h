/* What the dynamic loader knows of the program and its libraries. Any thread may call. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct object {
    int index;            /* in the order of loading; -1 if there is no such object */
    uintptr_t start, end; /* of the segment that holds the address which it was found by */
    char name[PATH_MAX];
};

struct object object_holding(const void *address);
struct object object_at(int index);

/* Whether it was loaded before the program began, so that it stays, and all others see it first. */
bool object_is_initial(const struct object *object);

/* Searches an object and those that it needs, apart from this library. May give NULL. */
void *object_search(const struct object *object, const char *name);

/* Keeps an object loaded for good. */
void object_keep(const struct object *object);

/* The C library's dlclose. */
int object_close(void *handle);
