/*
 * The API keys: those of a file, which is read again when it changes, and one from the environment.
 * Only their digests are kept, and no message quotes one. Safe on any thread while open.
 */
#pragma once

#include "api/api.h"

#include <sys/stat.h>

#define KEY_VARIABLE "LINALGD_API_KEY"

struct key_list {
    struct key *keys;
    size_t count;
    bool was_unreadable;
};

struct keys {
    const char *path, *single; /* either may be NULL */
    pthread_mutex_t lock;      /* guards the rest */
    struct key_list list;
    bool tries_again; /* the last reading failed, and not for what the file says */
    struct stat seen; /* the file when it was last read; zeros if it was missing */
};

enum status keys_open(struct keys *keys, const char *path, const char *single);
void keys_close(struct keys *keys);

/* As `identify` in struct access. Its time does not depend on which key matches, or how nearly. */
bool keys_identify(void *keys, const char *key, size_t length, struct caller *caller);
