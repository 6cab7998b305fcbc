#include "core/cleanup.h"

#include <stdlib.h>
#include <string.h>

struct cleanup_entry {
    _Alignas(max_align_t) void (*release)(void *); /* NULL if the thing follows the entry */
    void *thing;
    struct cleanup_entry *older;
};

enum status cleanup_add(struct cleanup *list, void (*release)(void *), void *thing)
{
    struct cleanup_entry *entry = malloc(sizeof *entry);

    if (entry) {
        *entry = (struct cleanup_entry){release, thing, list->newest};
        list->newest = entry;
    } else {
        release(thing);
    }
    return error_unless_allocated(entry);
}

void *cleanup_allocate(struct cleanup *list, size_t bytes)
{
    struct cleanup_entry *entry = malloc(sizeof *entry + bytes);

    if (!entry)
        return NULL;
    *entry = (struct cleanup_entry){.older = list->newest};
    list->newest = entry;
    return memset(entry + 1, 0, bytes);
}

void cleanup_run(struct cleanup *list)
{
    cleanup_rewind(list, (struct cleanup){NULL});
}

void cleanup_rewind(struct cleanup *list, struct cleanup earlier)
{
    while (list->newest != earlier.newest) {
        struct cleanup_entry *entry = list->newest;

        list->newest = entry->older;
        if (entry->release)
            entry->release(entry->thing);
        free(entry);
    }
}

void cleanup_split(struct cleanup *list, void (*release)(void *), struct cleanup *rest)
{
    struct cleanup_entry **link = &list->newest;

    for (struct cleanup_entry *entry; (entry = *link);)
        if (entry->release == release) {
            *link = entry->older;
            release(entry->thing);
            free(entry);
        } else {
            link = &entry->older;
        }
    *link = rest->newest;
    rest->newest = list->newest;
    list->newest = NULL;
}
