#include "clients/c/preload/objects.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>

static _Atomic int initial_count;

/* For the object that holds `address`, or if that is 0 for the one with this `index`. */
struct search {
    uintptr_t address;
    int index, seen;
    struct object *found;
};

static int visit(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;
    struct object *object = search->found;
    bool is_it = !search->address && search->seen == search->index;

    (void)size;
    for (int i = 0; search->address && i < info->dlpi_phnum; i++) {
        uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;

        if (info->dlpi_phdr[i].p_type == PT_LOAD &&
            search->address - start < info->dlpi_phdr[i].p_memsz) {
            object->start = start;
            object->end = start + info->dlpi_phdr[i].p_memsz;
            is_it = true;
        }
    }
    if (is_it) {
        object->index = search->seen;
        snprintf(object->name, sizeof object->name, "%s", info->dlpi_name);
    }
    search->seen++;
    return is_it;
}

static struct object find(uintptr_t address, int index)
{
    struct object object = {-1, address, address + 1, ""};

    dl_iterate_phdr(visit, &(struct search){address, index, 0, &object});
    return object;
}

struct object object_holding(const void *address)
{
    return find((uintptr_t)address, -1);
}

struct object object_at(int index)
{
    return find(0, index);
}

__attribute__((constructor)) static void count_initial(void)
{
    struct search all = {.index = -1};

    dl_iterate_phdr(visit, &all);
    initial_count = all.seen;
}

bool object_is_initial(const struct object *object)
{
    return object->index < initial_count;
}

/* The program has no name, and a search from it would find this library's functions. */
static void *open_loaded(const struct object *object)
{
    return *object->name ? dlopen(object->name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void *object_search(const struct object *object, const char *name)
{
    void *handle = open_loaded(object), *function = handle ? dlsym(handle, name) : NULL;

    if (handle)
        object_close(handle);
    if (function && object_holding(function).start == object_holding(object_search).start)
        return NULL;
    return function;
}

void object_keep(const struct object *object)
{
    open_loaded(object);
}

int object_close(void *handle)
{
    int (*close)(void *) = dlsym(RTLD_NEXT, "dlclose");

    return close(handle);
}
