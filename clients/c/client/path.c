#include "clients/c/client/path.h"

#include <stdlib.h>
#include <string.h>

static size_t key_length(const char *path)
{
    return strcspn(path, "/");
}

static bool is_index(const char *path)
{
    return key_length(path) > 0 && strspn(path, "0123456789") == key_length(path);
}

static json_t *child(json_t *parent, const char *path)
{
    if (json_is_array(parent) && is_index(path))
        return json_array_get(parent, strtoul(path, NULL, 10));
    return json_object_getn(parent, path, key_length(path));
}

/* Takes `value`. */
static bool add_child(json_t *parent, const char *path, json_t *value)
{
    if (json_is_array(parent) && is_index(path) &&
        strtoul(path, NULL, 10) == json_array_size(parent))
        return json_array_append_new(parent, value) == 0;
    return json_object_setn_new(parent, path, key_length(path), value) == 0;
}

json_t *path_get(json_t *root, const char *path)
{
    const char *rest = strchr(path, '/');

    return rest ? path_get(child(root, path), rest + 1) : child(root, path);
}

bool path_put(json_t *root, const char *path, json_t *value)
{
    const char *rest = strchr(path, '/');
    bool exists = child(root, path) != NULL;

    if (!rest && !exists)
        return add_child(root, path, value);
    if (rest &&
        (exists || add_child(root, path, is_index(rest + 1) ? json_array() : json_object())))
        return path_put(child(root, path), rest + 1, value);
    json_decref(value);
    return false;
}
