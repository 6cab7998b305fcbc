/* The environment's settings, read at the first call, and the library's lines on standard error. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct settings {
    const char *url;  /* NULL if nothing is to be sent */
    int64_t min_side; /* or -1, to judge each call by its cost */
    bool trace;
};

/* Every call starts with local_find, whose first use reads these. They never change after that. */
extern struct settings settings;
void settings_read(void);

/* Writes "linalgd: " and the text as one line. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
