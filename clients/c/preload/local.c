#include "clients/c/preload/local.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/c/preload/settings.h"

/* A search of the loaded objects, for the one that holds `address` or else the `skip`th. */
struct object {
    uintptr_t address;
    int skip;
    uintptr_t start, end;
    char name[PATH_MAX];
};

static int visit(struct dl_phdr_info *info, size_t size, void *data)
{
    struct object *object = data;
    bool found = !object->address && object->skip-- == 0;

    (void)size;
    for (int i = 0; object->address && i < info->dlpi_phnum; i++) {
        uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;

        if (info->dlpi_phdr[i].p_type == PT_LOAD &&
            object->address - start < info->dlpi_phdr[i].p_memsz) {
            object->start = start;
            object->end = start + info->dlpi_phdr[i].p_memsz;
            found = true;
        }
    }
    if (found)
        snprintf(object->name, sizeof object->name, "%s", info->dlpi_name);
    return found;
}

static bool is_ours(void *function)
{
    Dl_info its, own;

    return dladdr(function, &its) && dladdr((void *)is_ours, &own) &&
           its.dli_fbase == own.dli_fbase;
}

/* Searches an object and those that it needs. */
static void *search(const char *object, const char *name)
{
    void *handle = *object ? dlopen(object, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = handle ? dlsym(handle, name) : NULL;

    if (handle)
        dlclose(handle);
    return function && !is_ours(function) ? function : NULL;
}

/* The loader looks in the global scope, and then in the caller's. A call through a pointer, or a
 * tail call, can seem to come from an object that needs no BLAS, and then any one will do. */
static void *resolve(const char *name, struct local *local)
{
    void *function = dlsym(RTLD_NEXT, name);
    struct object object = {.address = local->start};

    if (function) {
        local->start = 0;
        local->end = UINTPTR_MAX;
        return function;
    }
    if (dl_iterate_phdr(visit, &object)) {
        local->start = object.start;
        local->end = object.end;
        function = search(object.name, name);
    }
    for (int index = 0; !function; index++) {
        object.address = 0;
        object.skip = index;
        if (!dl_iterate_phdr(visit, &object))
            break;
        function = search(object.name, name);
    }
    return function;
}

static void *sibling(const char *library, const struct local_symbol *symbol, const char *routine)
{
    char name[32];

    snprintf(name, sizeof name, "%s%s%s", symbol->prefix, routine, symbol->suffix);
    return search(library, name);
}

/* Some builds with 64-bit integers use the usual names. They see a negative length here, where the
 * others see 1. */
static void inspect(const char *library, const struct local_symbol *symbol, struct local *local)
{
    double (*ddot)(const int64_t *, const double *, const int64_t *, const double *,
                   const int64_t *) = sibling(library, symbol, "ddot");
    const int64_t length = 1 - (1LL << 32), step = 1;
    const double one = 1;

    local->sgemm = sibling(library, symbol, "sgemm");
    local->dgemm = sibling(library, symbol, "dgemm");
    local->usable = ddot && local->sgemm && local->dgemm;
    local->wide = local->usable && ddot(&length, &one, &step, &one, &step) == 0;
}

static struct local *look_up(const struct local_symbol *symbol, uintptr_t caller)
{
    int before = errno;
    struct local *local = calloc(1, sizeof *local);
    Dl_info library;

    settings_read();
    if (local) {
        local->start = caller;
        local->end = caller + 1;
        local->function = resolve(symbol->name, local);
    }
    if (!local || !local->function) {
        say("cannot call %s: %s", symbol->name,
            local ? "the program has loaded no library that defines it" : "out of memory");
        _exit(127);
    }
    /* The handle is never closed, so that the function stays where it is. */
    if (dladdr(local->function, &library) && dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) &&
        settings.url)
        inspect(library.dli_fname, symbol, local);
    dlerror();
    errno = before;
    return local;
}

const struct local *local_add(struct local_symbol *symbol, const void *caller)
{
    _Atomic(struct local *) *link = &symbol->found;
    struct local *added = look_up(symbol, (uintptr_t)caller);

    for (struct local *last = NULL; !atomic_compare_exchange_strong(link, &last, added);
         last = NULL)
        link = &last->next;
    return added;
}

/* Every argument is a pointer or a length, and a routine ignores those that it does not take. */
void local_call(void (*function)(void), void *const *arguments, int count)
{
    typedef uintptr_t word;
    typedef void routine(word, word, word, word, word, word, word, word, word, word, word, word,
                         word, word, word, word, word, word, word, word, word, word, word, word,
                         word, word);
    word w[MOST_ARGUMENTS];

#pragma GCC unroll 26
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        w[i] = i < count ? (word)arguments[i] : 1;
    ((routine *)function)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
                          w[12], w[13], w[14], w[15], w[16], w[17], w[18], w[19], w[20], w[21],
                          w[22], w[23], w[24], w[25]);
}
