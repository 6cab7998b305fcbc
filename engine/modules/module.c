#include "engine/modules/module.h"

#include <stdio.h>
#include <string.h>

/* A compiler's memory is outside the host budget, so there are few at once. */
enum { MOST_COMPILERS = 2 };

void modules_init(struct modules *modules)
{
    pthread_mutex_init(&modules->lock, NULL);
    sem_init(&modules->compilers, 0, MOST_COMPILERS);
}

enum status module_new(struct modules *modules, struct host *host, const char *name,
                       struct module **made)
{
    struct arena arena = {.allocator = &host->stored.allocator};
    enum status status = arena_allocate(&arena, sizeof **made, made);

    if (status != STATUS_OK) {
        arena_release(&arena);
        return status;
    }
    **made = (struct module){1, .id = ++modules->made, .arena = arena};
    snprintf((*made)->label.name, sizeof(*made)->label.name, "%s", name);
    return STATUS_OK;
}

struct module *module_hold(struct module *module)
{
    module->references++;
    return module;
}

void module_drop(void *argument)
{
    struct module *module = argument;

    if (--module->references > 0)
        return;
    for (int i = 0; i < module->linked_count; i++)
        module_drop(module->linked[i]);
    arena_release(&module->arena);
}

enum status module_allocate(struct module *module, int64_t bytes, struct bytes *allocated)
{
    TRY(arena_allocate(&module->arena, bytes + 1, &allocated->data));
    allocated->size = bytes;
    return STATUS_OK;
}

static enum status link_once(struct module *module, struct module *other)
{
    for (int i = 0; i < module->linked_count; i++)
        if (module->linked[i] == other)
            return STATUS_OK;
    if (module->linked_count == MAX_LINKED)
        return FAIL(STATUS_TOO_LARGE, "a module links at most %d others, directly or not",
                    MAX_LINKED);
    module->linked[module->linked_count++] = module_hold(other);
    return STATUS_OK;
}

enum status module_link(struct module *module, struct module *other)
{
    for (int i = 0; i < other->linked_count; i++)
        TRY(link_once(module, other->linked[i]));
    return link_once(module, other);
}

struct build *module_build_for(const struct module *module, const struct device *device)
{
    for (int i = 0; i < module->build_count; i++)
        if (module->builds[i].capability == device_capability(device))
            return &module->builds[i];
    return NULL;
}

/* Needs the lock. Returns the link at which a module of that name is, or belongs. */
static struct module **find_link(struct modules *modules, const char *name)
{
    struct module **link = &modules->first;

    while (*link && strcmp((*link)->label.name, name) < 0)
        link = &(*link)->next;
    return link;
}

static bool is_named(const struct module *module, const char *name)
{
    return module && strcmp(module->label.name, name) == 0;
}

enum status modules_find(struct modules *modules, const char *name, struct module **found)
{
    pthread_mutex_lock(&modules->lock);

    struct module *module = *find_link(modules, name);

    *found = is_named(module, name) ? module_hold(module) : NULL;
    pthread_mutex_unlock(&modules->lock);
    if (*found)
        return STATUS_OK;
    return FAIL(STATUS_NOT_FOUND,
                "there is no module '%.128s'; a module lasts until the server stops, and GET "
                "/v1/modules lists them",
                name);
}

struct module *modules_after(struct modules *modules, const char *name)
{
    pthread_mutex_lock(&modules->lock);

    struct module *module = *find_link(modules, name);

    if (is_named(module, name))
        module = module->next;
    if (module)
        module_hold(module);
    pthread_mutex_unlock(&modules->lock);
    return module;
}

bool modules_set(struct modules *modules, const char *name, struct module *module)
{
    pthread_mutex_lock(&modules->lock);

    struct module **link = find_link(modules, name);
    struct module *former = is_named(*link, name) ? *link : NULL;

    if (former)
        *link = former->next;
    if (module) {
        module->next = *link;
        *link = module_hold(module);
    }
    pthread_mutex_unlock(&modules->lock);
    if (!former)
        return false;
    former->retired = true;
    module_drop(former);
    return true;
}

void modules_close(struct modules *modules)
{
    while (modules->first)
        modules_set(modules, modules->first->label.name, NULL);
    sem_destroy(&modules->compilers);
    pthread_mutex_destroy(&modules->lock);
}
