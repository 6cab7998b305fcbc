/* The life of one intercepted call: whether it is sent, and what happens if that fails. */
#pragma once

#include "clients/c/preload/cost.h"

struct routine {
    const struct driver *driver;
    unsigned char arguments[MOST_ARGUMENTS]; /* up to NO_ARGUMENT */
};

/* One exported function. */
struct symbol {
    const struct routine *routine;
    const char *plain_name; /* such as "dgesv" */
    enum linalgd_dtype dtype;
    struct local_symbol local;
    struct history *history;
};

struct interception {
    struct symbol *symbol;
    const struct local *local;
    struct call call;
    struct estimate estimate;
    double local_start; /* or 0, if the local call is not timed */
    bool fell_back;
};

/* Finds the local function. The arguments are then to be bound to `call`. */
static inline void intercept_begin(struct interception *it, struct symbol *symbol,
                                   const void *caller)
{
    it->symbol = symbol;
    it->local = local_find(&symbol->local, caller);
    it->call.dtype = symbol->dtype;
    it->call.wide = it->local->wide;
    it->call.has = 0;
    it->local_start = 0;
    it->fell_back = false;
}

/* Gives true if the call is finished. Otherwise no input or output has changed: call the local
 * function, and then intercept_end. */
bool intercept_send(struct interception *it);

void intercept_record(struct interception *it);

static inline void intercept_end(struct interception *it)
{
    if (it->local_start != 0)
        intercept_record(it);
}

/* Calls the local Fortran routine with these arguments. */
void intercept_call_locally(const struct interception *it, const struct call *call);
