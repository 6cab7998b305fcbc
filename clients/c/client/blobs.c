#include "clients/c/client/blobs.h"

#include <stdio.h>

#include "clients/c/client/client.h"
#include "clients/c/client/error.h"
#include "clients/c/client/http.h"
#include "clients/c/common/threads.h"

enum { PART_BYTES = 4 << 20, DELETE_MS = 500, PATH_SIZE = BLOB_ID_SIZE + 96 };

/* One blob's transfer, from `frame` or to `into`. Each thread takes the next part until none is
 * left, and the first to fail writes `error`. */
struct parts {
    linalgd_client *client;
    const char *id;
    const struct frame *frame;
    char *into;
    size_t bytes;
    int64_t deadline_ms;
    struct linalgd_error *error;
    atomic_size_t next;
    atomic_bool failed;
};

static bool move_part(const struct parts *parts, size_t start, struct linalgd_error *error)
{
    size_t bytes = parts->bytes - start < PART_BYTES ? parts->bytes - start : PART_BYTES;
    char path[PATH_SIZE];
    struct exchange exchange = {.path = path, .deadline_ms = parts->deadline_ms};

    if (parts->frame) {
        snprintf(path, sizeof path, "/v1/blobs/%s?offset=%zu", parts->id, start);
        exchange.method = "PUT";
        exchange.frame = parts->frame;
        exchange.start = parts->frame->head_bytes + start;
        exchange.end = exchange.start + bytes;
    } else {
        snprintf(path, sizeof path, "/v1/blobs/%s?offset=%zu&length=%zu", parts->id, start, bytes);
        exchange.method = "GET";
        exchange.into = parts->into + start;
        exchange.capacity = bytes;
    }

    bool moved = http_exchange(parts->client, &exchange, error);

    http_release(&exchange);
    return moved;
}

static void *move_parts(void *data)
{
    struct parts *parts = data;
    struct linalgd_error error;

    while (!parts->failed) {
        size_t start = atomic_fetch_add(&parts->next, PART_BYTES);

        if (start >= parts->bytes)
            break;
        if (!move_part(parts, start, &error) && !atomic_exchange(&parts->failed, true))
            *parts->error = error;
    }
    return NULL;
}

static bool move_in_parallel(struct parts *parts)
{
    threads_run(parts->client->connections, move_parts, parts);
    return !parts->failed;
}

static bool create(linalgd_client *client, size_t bytes, int64_t deadline_ms, char id[BLOB_ID_SIZE],
                   struct linalgd_error *error)
{
    char path[PATH_SIZE];
    struct exchange exchange = {"POST", path, .repeatable = true, .deadline_ms = deadline_ms};

    snprintf(path, sizeof path, "/v1/blobs?bytes=%zu", bytes);

    bool made = http_exchange(client, &exchange, error);
    json_t *reply = made ? json_loadb(exchange.body, exchange.size, 0, NULL) : NULL;
    const char *given = json_string_value(json_object_get(reply, "blob"));

    if (given)
        snprintf(id, BLOB_ID_SIZE, "%s", given);
    else if (made)
        made = error_set(error, "bad_reply", "a new blob has no id");
    json_decref(reply);
    http_release(&exchange);
    return made;
}

bool blob_upload(linalgd_client *client, const struct frame *frame, int64_t deadline_ms,
                 char id[BLOB_ID_SIZE], struct linalgd_error *error)
{
    struct parts parts = {client, id, frame, NULL, frame->raw_bytes, deadline_ms, .error = error};

    if (!create(client, frame->raw_bytes, deadline_ms, id, error))
        return false;
    if (move_in_parallel(&parts))
        return true;
    blob_delete(client, id);
    return false;
}

bool blob_download(linalgd_client *client, const char *id, char *into, size_t bytes,
                   int64_t deadline_ms, struct linalgd_error *error)
{
    return move_in_parallel(
        &(struct parts){client, id, NULL, into, bytes, deadline_ms, .error = error});
}

void blob_delete(linalgd_client *client, const char *id)
{
    char path[PATH_SIZE];
    struct exchange exchange = {"DELETE", path, .repeatable = true,
                                .deadline_ms = http_now_ms() + DELETE_MS};
    struct linalgd_error ignored;

    snprintf(path, sizeof path, "/v1/blobs/%s", id);
    http_exchange(client, &exchange, &ignored);
    http_release(&exchange);
}
