/*
 * Compiled modules, and the list of their names. A module is refcounted: its name, programs,
 * workers that have loaded it and modules that link it hold references. One thread builds a module,
 * and it does not change once it has a name. Otherwise safe on any thread.
 */
#pragma once

#include "core/memory/arena.h"
#include "engine/memory/device.h"
#include "engine/modules/protocol/tasks.h"

#include <semaphore.h>

/* A module's code for the devices of one compute capability. */
struct build {
    int capability;
    struct bytes object;          /* its own code, for other modules to link */
    struct bytes image;           /* the object with all that it links, ready to load */
    int64_t footprint;            /* the device memory that the loaded image takes */
    const struct kernel *kernels; /* sorted by name */
    int kernel_count;
};

struct module {
    _Atomic int references;
    _Atomic bool retired; /* it has lost its name, or will never get one */
    uint64_t id;
    struct object_label label;
    struct module *linked[MAX_LINKED];
    int linked_count;
    struct build *builds;
    int build_count;
    struct bytes log;

    struct arena arena;  /* holds the module itself too */
    struct module *next; /* in order of name, under the list's lock */
};

struct modules {
    pthread_mutex_t lock;
    struct module *first;
    _Atomic uint64_t made;
    sem_t compilers; /* counts how many more compiler processes may start */
};

void modules_init(struct modules *modules);
void modules_close(struct modules *modules);

/* Makes a module with one reference and no code. modules_set gives it its name. */
enum status module_new(struct modules *modules, struct host *host, const char *name,
                       struct module **made);
struct module *module_hold(struct module *module);
void module_drop(void *argument); /* takes a module; the type suits a cleanup list */

/* Allocates zeroed memory with a NUL after it, which lasts as long as the module. */
enum status module_allocate(struct module *module, int64_t bytes, struct bytes *allocated);

/* Makes `module` link `other`, and everything that `other` links. */
enum status module_link(struct module *module, struct module *other);

/* Returns NULL if the module has no build for that device yet. */
struct build *module_build_for(const struct module *module, const struct device *device);

/* The caller gets a reference. */
enum status modules_find(struct modules *modules, const char *name, struct module **found);

/* Returns a reference to the first module whose name sorts after this one, or NULL. */
struct module *modules_after(struct modules *modules, const char *name);

/* Points a name at a module, or with NULL deletes it. Returns whether the name existed. */
bool modules_set(struct modules *modules, const char *name, struct module *module);
