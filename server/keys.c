#include "server/keys.h"

#include "server/log.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

enum { DIGEST_BYTES = 32 };

struct key {
    unsigned char digest[DIGEST_BYTES];
    struct caller caller;
};

static bool digest(const char *key, size_t length, unsigned char bytes[DIGEST_BYTES])
{
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, key, length, bytes) == 0;
}

static const struct key *find(const struct key_list *list, const unsigned char *wanted)
{
    const struct key *found = NULL;

    for (size_t i = 0; i < list->count; i++)
        if (gnutls_memcmp(list->keys[i].digest, wanted, DIGEST_BYTES) == 0)
            found = &list->keys[i];
    return found;
}

static size_t length_without_blanks(const char *text)
{
    size_t length = strlen(text);

    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    return length;
}

static enum status add(struct key_list *list, const char *name, const char *text, size_t length,
                       bool is_admin)
{
    struct key key = {.caller.is_admin = is_admin};
    size_t visible = 0;

    while (visible < length && text[visible] > ' ' && text[visible] <= '~')
        visible++;
    if (length == 0 || visible < length)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "a key must be visible ASCII characters, with no space");
    if (!digest(text, length, key.digest))
        return FAIL(STATUS_INTERNAL, "GnuTLS cannot compute SHA-256");
    if (find(list, key.digest))
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "an earlier line or " KEY_VARIABLE " has that key too");

    struct key *more = reallocarray(list->keys, list->count + 1, sizeof key);

    TRY(error_unless_allocated(more));
    snprintf(key.caller.name, sizeof key.caller.name, "%s", name);
    list->keys = more;
    list->keys[list->count++] = key;
    return STATUS_OK;
}

static enum status read_line(struct key_list *list, char *line)
{
    line[length_without_blanks(line)] = '\0';
    line += strspn(line, BLANKS);
    if (!*line || *line == '#')
        return STATUS_OK;

    const char *name = strsep(&line, ":");
    const char *key = strsep(&line, ":");

    if (!key || (line && strcmp(line, "admin") != 0))
        return FAIL(STATUS_INVALID_ARGUMENT, "a line must be NAME:KEY or NAME:KEY:admin");
    if (!name_is_valid(name))
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "a name must be 1 to %d of A-Z a-z 0-9 . _ - not starting with a dot",
                    MAX_NAME);
    return add(list, name, key, strlen(key), line != NULL);
}

static enum status read_file(struct key_list *list, const char *path)
{
    FILE *file = fopen(path, "re");
    enum status status = STATUS_OK;
    char *line = NULL;
    size_t room = 0;

    for (int number = 1; file && status == STATUS_OK && getline(&line, &room, file) >= 0; number++)
        if (read_line(list, line) != STATUS_OK) {
            struct error why = *error_last();

            status =
                FAIL(why.status, "--api-keys %.300s, line %d: %.150s", path, number, why.detail);
        }
    list->was_unreadable = status == STATUS_OK && (!file || !feof(file));
    if (list->was_unreadable)
        status = FAIL(STATUS_INVALID_ARGUMENT, "cannot read --api-keys %.300s: %s", path,
                      strerror(errno));
    free(line);
    if (file)
        fclose(file);
    return status;
}

static enum status read_all(struct key_list *list, const struct keys *keys)
{
    /* A secret that was made from a file often ends in a line break. */
    if (keys->single && add(list, DEFAULT_CALLER, keys->single, length_without_blanks(keys->single),
                            true) != STATUS_OK) {
        struct error why = *error_last();

        return FAIL(why.status, KEY_VARIABLE ": %.150s", why.detail);
    }
    return keys->path ? read_file(list, keys->path) : STATUS_OK;
}

/* On failure the old keys stay. */
static enum status load(struct keys *keys)
{
    struct key_list list = {0};
    enum status status = read_all(&list, keys);

    free(status == STATUS_OK ? keys->list.keys : list.keys);
    if (status == STATUS_OK)
        keys->list = list;
    keys->tries_again = list.was_unreadable || status == STATUS_OVERLOADED;
    return status;
}

/* Notes the file as seen. A pipe can be read only once, so it never counts as changed. */
static bool file_changed(struct keys *keys)
{
    struct stat then = keys->seen, *now = &keys->seen;

    if (!keys->path)
        return false;
    if (stat(keys->path, now) != 0)
        *now = (struct stat){0};
    return !S_ISFIFO(now->st_mode) &&
           (now->st_dev != then.st_dev || now->st_ino != then.st_ino ||
            now->st_size != then.st_size || now->st_ctim.tv_sec != then.st_ctim.tv_sec ||
            now->st_ctim.tv_nsec != then.st_ctim.tv_nsec);
}

enum status keys_open(struct keys *keys, const char *path, const char *single)
{
    *keys = (struct keys){.path = path, .single = single};
    pthread_mutex_init(&keys->lock, NULL);
    file_changed(keys);
    TRY(load(keys));
    if (path && keys->list.count == 0)
        return FAIL(STATUS_INVALID_ARGUMENT, "--api-keys %.300s holds no key", path);
    return STATUS_OK;
}

void keys_close(struct keys *keys)
{
    free(keys->list.keys);
    pthread_mutex_destroy(&keys->lock);
}

static void refresh(struct keys *keys)
{
    bool changed = file_changed(keys);

    if (!changed && !keys->tries_again)
        return;

    enum status status = load(keys);

    if (status == STATUS_OK)
        log_message("read --api-keys again; the number of keys is now %zu", keys->list.count);
    else if (changed)
        log_message("keeping the keys as they were: %s", error_last()->detail);
}

bool keys_identify(void *argument, const char *key, size_t length, struct caller *caller)
{
    struct keys *keys = argument;
    unsigned char wanted[DIGEST_BYTES];

    if (!digest(key, length, wanted))
        return false;
    pthread_mutex_lock(&keys->lock);
    refresh(keys);

    const struct key *found = find(&keys->list, wanted);

    if (found)
        *caller = found->caller;
    pthread_mutex_unlock(&keys->lock);
    return found != NULL;
}
