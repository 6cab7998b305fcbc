#include "clients/c/client/reply.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "clients/c/client/blobs.h"
#include "clients/c/client/error.h"
#include "clients/c/client/path.h"
#include "clients/c/client/tensor.h"

struct output {
    struct output *next;
    struct linalgd_tensor tensor;
    const char *blob; /* or NULL */
    char *downloaded;
    char name[];
};

struct linalgd_reply {
    json_t *headers, *json;
    char *body, *text;
    const char *raw; /* the part of the body that follows a frame's JSON */
    size_t raw_bytes;
    struct output *outputs;
};

static bool parse(linalgd_reply *reply, size_t size, struct linalgd_error *error)
{
    const char *type = linalgd_header(reply, "Content-Type"), *text = size ? reply->body : "";
    uint64_t length = size;
    json_error_t fault;

    if (size && type && strcmp(type, "application/x-linalgd") == 0) {
        if (size >= sizeof length)
            memcpy(&length, reply->body, sizeof length);
        if (size < sizeof length || length > size - sizeof length)
            return error_set(error, "bad_reply", "the reply's frame is cut short");
        text += sizeof length;
        reply->raw = text + length;
        reply->raw_bytes = size - sizeof length - length;
    }
    reply->text = strndup(text, length);
    if (!reply->text)
        return error_no_memory(error);
    if (!size || (type && strncmp(type, "text/", strlen("text/")) == 0))
        return true;
    reply->json = json_loadb(text, length, 0, &fault);
    return reply->json || error_set(error, "bad_reply", "the reply is not JSON: %s", fault.text);
}

static bool add_output(linalgd_reply *reply, json_t *object, const struct linalgd_tensor *tensor,
                       const char *name, struct linalgd_error *error)
{
    struct output *output = calloc(1, sizeof *output + strlen(name) + 1);
    json_t *place = json_object_get(object, "offset");
    uint64_t offset = json_integer_value(place);
    int64_t bytes = tensor_bytes(tensor);

    if (!output)
        return error_no_memory(error);
    output->next = reply->outputs;
    reply->outputs = output;
    output->tensor = *tensor;
    output->tensor.name = memcpy(output->name, name, strlen(name) + 1);
    output->tensor.ref = json_string_value(json_object_get(object, "ref"));
    output->blob = json_string_value(json_object_get(object, "blob"));
    if (output->tensor.ref || (output->blob && !place && bytes >= 0))
        return true;
    if (!json_is_integer(place) || !reply->raw || bytes < 0 || offset > reply->raw_bytes ||
        (uint64_t)bytes > reply->raw_bytes - offset ||
        (uintptr_t)(reply->raw + offset) % linalgd_dtype_size(tensor->dtype) != 0)
        return error_set(error, "bad_reply", "the output %s does not lie in the reply", name);
    output->tensor.data = reply->raw + offset;
    return true;
}

/* Adds every tensor in `value`, whose path is `name`, or NULL for the whole reply. */
static bool find_outputs(linalgd_reply *reply, json_t *value, const char *name,
                         struct linalgd_error *error)
{
    struct linalgd_tensor tensor;
    const char *key;
    json_t *member;

    if ((json_object_get(value, "offset") || json_object_get(value, "blob") ||
         json_object_get(value, "ref")) &&
        tensor_from_json(value, &tensor))
        return add_output(reply, value, &tensor, name ? name : "result", error);
    json_object_foreach (value, key, member) {
        char *path;

        if (!json_is_object(member))
            continue;
        if (asprintf(&path, "%s%s%s", name ? name : "", name ? "/" : "", key) < 0)
            return error_no_memory(error);

        bool found = find_outputs(reply, member, path, error);

        free(path);
        if (!found)
            return false;
    }
    return true;
}

static bool download(linalgd_client *client, struct output *output, int64_t deadline_ms,
                     struct linalgd_error *error)
{
    size_t bytes = tensor_bytes(&output->tensor);

    output->tensor.data = output->downloaded = http_allocate(bytes);
    if (!output->downloaded)
        return error_no_memory(error);
    return blob_download(client, output->blob, output->downloaded, bytes, deadline_ms, error);
}

linalgd_reply *reply_read(linalgd_client *client, struct exchange *exchange,
                          struct linalgd_error *error)
{
    linalgd_reply *reply = calloc(1, sizeof *reply);

    if (!reply) {
        error_no_memory(error);
        return NULL;
    }
    reply->headers = json_incref(exchange->reply_headers);
    reply->body = exchange->body;
    exchange->body = NULL;

    bool read =
        parse(reply, exchange->size, error) && find_outputs(reply, reply->json, NULL, error);

    for (struct output *output = reply->outputs; output; output = output->next)
        if (output->blob && !output->tensor.ref) {
            read = read && download(client, output, exchange->deadline_ms, error);
            blob_delete(client, output->blob);
        }
    if (read)
        return reply;
    linalgd_free(reply);
    return NULL;
}

const struct linalgd_tensor *linalgd_output(const linalgd_reply *reply, const char *path)
{
    for (const struct output *output = reply->outputs; output; output = output->next)
        if (strcmp(output->name, path) == 0)
            return &output->tensor;
    return NULL;
}

double linalgd_number(const linalgd_reply *reply, const char *path)
{
    json_t *value = path_get(reply->json, path);

    if (json_is_boolean(value))
        return json_is_true(value);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *linalgd_text(const linalgd_reply *reply, const char *path)
{
    return json_string_value(path_get(reply->json, path));
}

bool linalgd_warning(const linalgd_reply *reply, size_t index, const char **code,
                     const char **detail)
{
    json_t *warning = json_array_get(path_get(reply->json, "meta/warnings"), index);
    const char *unused;

    return json_unpack(warning, "{ss ss}", "code", code ? code : &unused, "detail",
                       detail ? detail : &unused) == 0;
}

const char *linalgd_header(const linalgd_reply *reply, const char *name)
{
    const char *key;
    json_t *value;

    json_object_foreach (reply->headers, key, value)
        if (strcasecmp(key, name) == 0)
            return json_string_value(value);
    return NULL;
}

const char *linalgd_json(const linalgd_reply *reply)
{
    return reply->text;
}

void linalgd_free(linalgd_reply *reply)
{
    if (!reply)
        return;
    while (reply->outputs) {
        struct output *output = reply->outputs;

        reply->outputs = output->next;
        free(output->downloaded);
        free(output);
    }
    json_decref(reply->headers);
    json_decref(reply->json);
    free(reply->body);
    free(reply->text);
    free(reply);
}
