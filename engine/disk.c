#include "engine/disk.h"

#include "engine/names.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define INSTALLED ".tensor"
#define STAGED ".tensor-staged"

struct path {
    char text[KEY_SIZE + 320];
};

static struct path path_of(const char *key, const char *suffix)
{
    struct path path;

    /* A key and any file's name fit; a path that did not must name no file. */
    if (snprintf(path.text, sizeof path.text, "%s%s", key, suffix) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

/* The owner's directory (depth 1) or the namespace's (depth 2). */
static struct path directory_of(const char *key, int depth)
{
    struct path path = path_of(key, "");

    *(depth == 1 ? strchr(path.text, '/') : strrchr(path.text, '/')) = '\0';
    return path;
}

static enum status flush_directory(int root, const char *path)
{
    int fd = openat(root, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    enum status status = fd >= 0 && fsync(fd) == 0 ? STATUS_OK : disk_failure("flushing a folder");

    if (fd >= 0)
        close(fd);
    return status;
}

enum status disk_open(struct disk *disk, const char *path)
{
    bool made = mkdir(path, 0700) == 0;

    if (made || errno == EEXIST)
        disk->root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (disk->root >= 0)
        disk->lock = openat(disk->root, ".lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (disk->lock < 0 || flock(disk->lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? FAIL(STATUS_INTERNAL,
                          "cannot use --data-dir %.300s: another linalgd has it locked", path)
                   : FAIL(STATUS_INVALID_ARGUMENT, "cannot use --data-dir %.300s: %s", path,
                          strerror(errno));
    return made ? flush_directory(disk->root, "..") : STATUS_OK;
}

void disk_close(struct disk *disk)
{
    if (disk->lock >= 0)
        close(disk->lock);
    if (disk->root >= 0)
        close(disk->root);
}

enum status disk_open_tensor(const struct disk *disk, const char *key, int *fd)
{
    *fd = openat(disk->root, path_of(key, INSTALLED).text, O_RDONLY | O_CLOEXEC);
    if (*fd >= 0)
        return STATUS_OK;
    return errno == ENOENT ? FAIL(STATUS_TENSOR_NOT_FOUND, "it is missing")
                           : disk_failure("opening a file");
}

void disk_set_aside(const struct disk *disk, const char *key, const char *why)
{
    char suffix[48];

    snprintf(suffix, sizeof suffix, ".damaged-%lld", (long long)time(NULL));

    bool moved = renameat(disk->root, path_of(key, INSTALLED).text, disk->root,
                          path_of(key, suffix).text) == 0;

    if (disk->report)
        disk->report("%s" INSTALLED " is damaged and will not be served: %s%s%s", key, why,
                     moved ? "; set aside with the ending " : "", moved ? suffix : "");
}

/* Cuts a suffix off a path, if it is there and leaves a valid name. */
static bool cut_suffix(struct path *path, const char *suffix)
{
    char *dot = strrchr(path->text, '.');

    if (!dot || strcmp(dot, suffix) != 0)
        return false;
    *dot = '\0';
    return name_is_valid(strrchr(path->text, '/') + 1);
}

struct scan {
    const struct disk *disk;
    disk_visitor *visit;
    void *state;
};

static enum status scan_file(const struct scan *scan, struct path key)
{
    struct tensor tensor;
    uint32_t checksum;
    int fd;

    if (cut_suffix(&key, STAGED)) {
        disk_discard(scan->disk, key.text);
        return STATUS_OK;
    }
    if (!cut_suffix(&key, INSTALLED))
        return STATUS_OK;

    enum status status = disk_open_tensor(scan->disk, key.text, &fd);

    if (status == STATUS_OK) {
        status = tensor_file_inspect(fd, &tensor, &checksum);
        close(fd);
    }
    if (status == STATUS_OK)
        return scan->visit(scan->state, key.text, &tensor, checksum);
    if (status != STATUS_TENSOR_NOT_FOUND)
        return FAIL(status, "cannot read %.380s" INSTALLED ": %.100s", key.text,
                    error_last()->detail);
    disk_set_aside(scan->disk, key.text, error_last()->detail);
    return STATUS_OK;
}

/* The root is at depth 0, and tensors are in the folders at depth 2. Anything else is left be. */
static enum status scan_directory(const struct scan *scan, const char *prefix, int depth)
{
    struct dirent **entries;
    int count = scandirat(scan->disk->root, depth ? prefix : ".", &entries, NULL, alphasort);
    enum status status = STATUS_OK;

    if (count < 0)
        return errno == ENOTDIR ? STATUS_OK : disk_failure("listing a folder");
    for (int i = 0; i < count; i++) {
        struct path path = path_of(prefix, entries[i]->d_name);

        if (status == STATUS_OK && depth == 2)
            status = scan_file(scan, path);
        else if (status == STATUS_OK && name_is_valid(entries[i]->d_name))
            status = scan_directory(scan, path_of(path.text, "/").text, depth + 1);
        free(entries[i]);
    }
    free(entries);
    return status;
}

enum status disk_scan(const struct disk *disk, disk_visitor *visit, void *state)
{
    return scan_directory(&(struct scan){disk, visit, state}, "", 0);
}

enum status disk_stage(const struct disk *disk, const char *key, const struct tensor *tensor,
                       struct byte_source source)
{
    for (int depth = 1; depth <= 2; depth++)
        if (mkdirat(disk->root, directory_of(key, depth).text, 0700) != 0 && errno != EEXIST)
            return disk_failure("making a folder");

    int fd = openat(disk->root, path_of(key, STAGED).text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                    0600);

    if (fd < 0)
        return disk_failure("making a file");

    enum status status = tensor_file_write(fd, tensor, source);

    close(fd);
    return status;
}

enum status disk_install(const struct disk *disk, const char *key)
{
    if (renameat(disk->root, path_of(key, STAGED).text, disk->root, path_of(key, INSTALLED).text) !=
        0)
        return disk_failure("renaming a file");
    return STATUS_OK;
}

void disk_discard(const struct disk *disk, const char *key)
{
    unlinkat(disk->root, path_of(key, STAGED).text, 0);
}

enum status disk_remove(const struct disk *disk, const char *key)
{
    if (unlinkat(disk->root, path_of(key, INSTALLED).text, 0) != 0 && errno != ENOENT)
        return disk_failure("removing a file");
    return STATUS_OK;
}

enum status disk_flush(const struct disk *disk, const char *key)
{
    /* The folders above may be new too. Flushing one that has not changed costs little. */
    TRY(flush_directory(disk->root, directory_of(key, 2).text));
    TRY(flush_directory(disk->root, directory_of(key, 1).text));
    return flush_directory(disk->root, ".");
}
