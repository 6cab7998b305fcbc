/* The calls of linalgd.h, all of which become linalgd_send. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clients/c/client/blobs.h"
#include "clients/c/client/client.h"
#include "clients/c/client/error.h"
#include "clients/c/client/reply.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_CHARACTERS LETTERS "abcdefghijklmnopqrstuvwxyz0123456789._-"

static bool check(const linalgd_client *client, const struct linalgd_request *request,
                  struct linalgd_error *error)
{
    const char *method = request->method, *fault = NULL;

    if (!client)
        fault = "the client is NULL";
    else if (!method || !*method || method[strspn(method, LETTERS)])
        fault = "the method must be a word in capitals, such as POST";
    else if (!request->path || *request->path != '/' || strpbrk(request->path, "# \r\n"))
        fault = "the path must start with /, and have no space, line break or #";
    else if (request->count && !request->inputs)
        fault = "the inputs are NULL, but their count is not 0";
    else if (request->timeout_ms < 0)
        fault = "the timeout is negative";
    for (const char *const *line = request->headers; line && *line; line++)
        if (!client_is_one_line(*line) || !strchr(*line, ':'))
            fault = "a header must be one line, of the form Name: value";
    return !fault || error_set(error, "invalid_argument", "%s", fault);
}

static bool may_use_blob(const linalgd_client *client, const struct linalgd_request *request,
                         const struct frame *frame)
{
    bool saves_program = strcmp(request->method, "PUT") == 0 &&
                         strncmp(request->path, "/v1/programs/", strlen("/v1/programs/")) == 0;

    return client->connections > 1 && frame->raw_bytes >= LEAST_BLOB_BYTES && !saves_program;
}

/* If the server declines the blob, the request goes in one piece. */
static bool send_frame(linalgd_client *client, const struct linalgd_request *request,
                       const struct frame *frame, struct exchange *exchange,
                       struct linalgd_error *error)
{
    char blob[BLOB_ID_SIZE];

    if (may_use_blob(client, request, frame)) {
        if (blob_upload(client, frame, exchange->deadline_ms, blob, error)) {
            struct frame head;
            bool sent = frame_make(&head, request, blob, error);

            exchange->frame = &head;
            exchange->end = head.head_bytes;
            sent = sent && http_exchange(client, exchange, error);
            exchange->frame = NULL;
            frame_free(&head);
            blob_delete(client, blob);
            return sent;
        }
        if (!error->status)
            return false;
    }
    exchange->frame = frame;
    exchange->end = frame->head_bytes + frame->raw_bytes;
    return http_exchange(client, exchange, error);
}

linalgd_reply *linalgd_send(linalgd_client *client, const struct linalgd_request *request,
                            struct linalgd_error *error)
{
    struct linalgd_error ignored;

    error = error ? error : &ignored;
    if (!check(client, request, error))
        return NULL;

    int timeout_ms = request->timeout_ms ? request->timeout_ms : client->timeout_ms;
    struct exchange exchange = {request->method,
                                request->path,
                                request->headers,
                                .takes_frame = true,
                                .takes_blobs = client->connections > 1,
                                .deadline_ms = timeout_ms ? http_now_ms() + timeout_ms : 0};
    struct frame frame;
    linalgd_reply *reply = NULL;

    if (frame_make(&frame, request, NULL, error) &&
        send_frame(client, request, &frame, &exchange, error))
        reply = reply_read(client, &exchange, error);
    http_release(&exchange);
    frame_free(&frame);
    return reply;
}

/* Sends the request to `prefix` and `name`. Up to any query, `name` has only `allowed` characters,
 * and no part that starts with a dot, so it cannot lead to another route. */
static linalgd_reply *send_named(linalgd_client *client, struct linalgd_request request,
                                 const char *prefix, const char *name, const char *allowed,
                                 struct linalgd_error *error)
{
    struct linalgd_error ignored;
    size_t length = name ? strcspn(name, "?") : 0;
    linalgd_reply *reply = NULL;
    char *path;

    error = error ? error : &ignored;
    if (!length || strspn(name, allowed) != length || *name == '.' || strstr(name, "/.")) {
        error_set(
            error, "invalid_argument",
            "\"%s\" is not a name: it needs letters, digits, '.', '_' or '-', and no dot first",
            name ? name : "");
    } else if (asprintf(&path, "%s%s", prefix, name) < 0) {
        error_no_memory(error);
    } else {
        request.path = path;
        reply = linalgd_send(client, &request, error);
        free(path);
    }
    return reply;
}

linalgd_reply *linalgd_call(linalgd_client *client, const char *operation, const char *fields,
                            const struct linalgd_tensor *inputs, size_t count,
                            struct linalgd_error *error)
{
    struct linalgd_request request = {"POST", .fields = fields ? fields : "{}", inputs, count};

    return send_named(client, request, "/v1/", operation, NAME_CHARACTERS "/", error);
}

static linalgd_reply *send_for_tensor(linalgd_client *client, const char *method, const char *name,
                                      const struct linalgd_tensor *body,
                                      struct linalgd_error *error)
{
    struct linalgd_request request = {method, .inputs = body, .count = body != NULL};

    return send_named(client, request, "/v1/tensors/", name, NAME_CHARACTERS, error);
}

static bool succeeded(linalgd_reply *reply)
{
    bool answered = reply != NULL;

    linalgd_free(reply);
    return answered;
}

bool linalgd_put(linalgd_client *client, const char *name, const struct linalgd_tensor *tensor,
                 struct linalgd_error *error)
{
    struct linalgd_tensor body = tensor ? *tensor : (struct linalgd_tensor){0};

    body.name = "";
    return succeeded(send_for_tensor(client, "PUT", name, &body, error));
}

linalgd_reply *linalgd_get(linalgd_client *client, const char *name, struct linalgd_error *error)
{
    return send_for_tensor(client, "GET", name, NULL, error);
}

bool linalgd_delete(linalgd_client *client, const char *name, struct linalgd_error *error)
{
    return succeeded(send_for_tensor(client, "DELETE", name, NULL, error));
}
