/*
 * The data directory: a file for each persisted key, at KEY.tensor. A new value is staged in a
 * file beside it and renamed into place, so a crash leaves the old or the new one whole. Safe on
 * any thread, so long as only one at a time changes a key.
 */
#pragma once

#include "engine/tensor_file.h"

struct disk {
    int root, lock; /* -1 while there is no directory */
    void (*report)(const char *format, ...) __attribute__((format(printf, 1, 2))); /* or NULL */
};

/* Makes the directory if need be, and locks it against other processes until disk_close. */
enum status disk_open(struct disk *disk, const char *path);
void disk_close(struct disk *disk);

typedef enum status disk_visitor(void *state, const char *key, const struct tensor *tensor,
                                 uint32_t checksum);

/* Visits each tensor. Removes what a crash left staged, and sets aside files with bad headers. */
enum status disk_scan(const struct disk *disk, disk_visitor *visit, void *state);

/* A missing file counts as damaged. */
enum status disk_open_tensor(const struct disk *disk, const char *key, int *fd);

/* Whether or not it succeeds, follow it with disk_install or disk_discard. */
enum status disk_stage(const struct disk *disk, const char *key, const struct tensor *tensor,
                       struct byte_source source);
enum status disk_install(const struct disk *disk, const char *key);
void disk_discard(const struct disk *disk, const char *key);
enum status disk_remove(const struct disk *disk, const char *key);

/* Makes what was installed or removed in this key's namespace survive a loss of power. */
enum status disk_flush(const struct disk *disk, const char *key);

/* Renames a damaged file so that it is never read again, and reports why. */
void disk_set_aside(const struct disk *disk, const char *key, const char *why);
