#include "clients/c/preload/local.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/c/preload/objects.h"
#include "clients/c/preload/settings.h"

static _Atomic(struct local *) newest;

/* As the loader does when it cannot bind a symbol. */
static _Noreturn void give_up(const struct local_symbol *symbol, const char *cause)
{
    say("cannot call %s: %s", symbol->name, cause);
    _exit(127);
}

static void *sibling(const struct object *library, const struct local_symbol *symbol,
                     const char *routine)
{
    char name[32];

    snprintf(name, sizeof name, "%s%s%s", symbol->prefix, routine, symbol->suffix);
    return object_search(library, name);
}

/* Gives the bits in a library's integers, or 0. Some builds with 64-bit integers use the usual
 * names. They see a negative length here, where the others see 1. */
static int integer_bits(const struct object *library, const struct local_symbol *symbol)
{
    double (*ddot)(const int64_t *, const double *, const int64_t *, const double *,
                   const int64_t *) = sibling(library, symbol, "ddot");
    const int64_t length = 1 - (1LL << 32), step = 1;
    const double one = 1;

    return !ddot ? 0 : ddot(&length, &one, &step, &one, &step) == 0 ? 64 : 32;
}

/* A call through a pointer, or a tail call, can seem to come from an object that needs no BLAS.
 * Then any library will do, provided that they all take the same integers. */
static void *resolve_anywhere(const struct local_symbol *symbol)
{
    void *first = NULL;
    int widths = 0;

    for (struct object each = object_at(0); each.index >= 0; each = object_at(each.index + 1)) {
        void *function = object_search(&each, symbol->name);

        first = first ? first : function;
        widths |= function ? integer_bits(&each, symbol) : 0;
    }
    if (!first)
        give_up(symbol, "the program has loaded no library that defines it");
    if (widths == (32 | 64))
        give_up(symbol, "libraries with 32-bit and 64-bit integers define it, and the caller "
                        "cannot be told; compile that with -fno-optimize-sibling-calls");
    return first;
}

/* The loader looks in the global scope, and then in the caller's. But it bound the caller before it
 * knew of any library that was loaded later than the caller and its own. */
static void *resolve(const struct local_symbol *symbol, const void *address, struct local *local)
{
    void *global = dlsym(RTLD_NEXT, symbol->name);
    struct object provider = object_holding(global), caller = object_holding(address);

    if (global && object_is_initial(&provider)) {
        local->end = UINTPTR_MAX;
        return global;
    }
    local->start = caller.start;
    local->end = caller.end;
    local->caller = caller.index >= 0 ? address : NULL;

    void *own = object_search(&caller, symbol->name);

    if (global &&
        (!own || provider.index < caller.index || provider.index < object_holding(own).index))
        return global;
    return own ? own : resolve_anywhere(symbol);
}

static void inspect(const struct object *library, const struct local_symbol *symbol,
                    struct local *local)
{
    int bits = integer_bits(library, symbol);

    local->sgemm = sibling(library, symbol, "sgemm");
    local->dgemm = sibling(library, symbol, "dgemm");
    local->usable = bits && local->sgemm && local->dgemm;
    local->wide = bits == 64;
}

static struct local *look_up(const struct local_symbol *symbol, const void *caller)
{
    int before = errno;
    struct local *local = calloc(1, sizeof *local);

    settings_read();
    if (!local)
        give_up(symbol, "out of memory");
    local->function = resolve(symbol, caller, local);

    struct object library = object_holding(local->function);

    object_keep(&library);
    if (settings.url)
        inspect(&library, symbol, local);
    dlerror();
    errno = before;
    return local;
}

const struct local *local_add(struct local_symbol *symbol, const void *caller)
{
    struct local *added = look_up(symbol, caller);

    added->next = symbol->found;
    while (!atomic_compare_exchange_weak(&symbol->found, &added->next, added))
        continue;
    added->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &added->older, added))
        continue;
    return added;
}

/* Another module, with another library, may be loaded where an unloaded caller was. */
__attribute__((visibility("default"))) int dlclose(void *handle)
{
    int status = object_close(handle);

    for (struct local *local = newest; local; local = local->older)
        if (local->caller && local->end && object_holding(local->caller).index < 0)
            local->end = 0;
    return status;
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
