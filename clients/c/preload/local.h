/* The program's own BLAS and LAPACK. One process may have several under the same symbols, each
 * visible only to the module that loaded it, so they are found for each caller. What is found is
 * kept for ever, in lists that any thread may read and extend without a lock. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct local {
    struct local *next, *older; /* of the same symbol, and of any */
    uintptr_t start;            /* of the addresses of the callers that it serves */
    _Atomic uintptr_t end;      /* 0 once they are unloaded */
    const void *caller;         /* one of them, if they can be unloaded */
    void (*function)(void);
    bool usable; /* the three below are known */
    bool wide;   /* its integers have 64 bits, whatever its symbols are called */
    void (*sgemm)(void), (*dgemm)(void);
};

/* An exported name, and how the same library would decorate a Fortran routine's. */
struct local_symbol {
    const char *name, *prefix, *suffix;
    _Atomic(struct local *) found;
};

const struct local *local_add(struct local_symbol *symbol, const void *caller);

/* Gives what `caller` would have reached without this library. If there is nothing, or no way to
 * tell, this ends the process. */
static inline const struct local *local_find(struct local_symbol *symbol, const void *caller)
{
    for (const struct local *local = symbol->found; local; local = local->next)
        if ((uintptr_t)caller >= local->start && (uintptr_t)caller < local->end)
            return local;
    return local_add(symbol, caller);
}

enum { MOST_ARGUMENTS = 26 };

/* Calls a Fortran routine. It adds the hidden lengths of the letters among the arguments. */
void local_call(void (*function)(void), void *const *arguments, int count);
