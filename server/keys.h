/*
 * The API keys in force: one from the environment, and those of a file, which is read again when it
 * changes. No key outlasts its line, whatever else is wrong with the file. Safe on any thread while
 * open.
 */
#pragma once

#include "server/key_list.h"

#include <sys/stat.h>

struct keys {
    const char *path;     /* the file to watch; NULL if there is none, or it is a pipe */
    pthread_mutex_t lock; /* guards the rest */
    struct key_list list;
    struct stat seen; /* the file when it was last read; zeros if it was missing */
    bool was_fresh;   /* it was so new then that another write might leave `seen` as it is */
    int error;        /* the errno that the last reading failed with, or 0 */
};

/* Either of `path` and `single` may be NULL. At start, any fault in the file is an error. */
enum status keys_open(struct keys *keys, const char *path, const char *single);
void keys_close(struct keys *keys);

/* As `identify` in struct access; `argument` is the struct keys. */
enum status keys_identify(void *argument, const char *key, size_t length, struct caller *caller);
