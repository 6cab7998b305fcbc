#include "api/routes/blobs.h"

#include <inttypes.h>

const struct param blobs_params[] = {
    [BLOBS_BYTES] = {"bytes", PARAM_INTEGER, "The size of the blob", .max = INT64_MAX,
                     .required = true},
    [BLOBS_OFFSET] = {"offset", PARAM_INTEGER, "Where the part begins, in bytes", .max = INT64_MAX},
    [BLOBS_LENGTH] = {"length", PARAM_INTEGER, "The part's bytes; by default all to the end",
                      .max = INT64_MAX, .no_default = true},
};

enum status handle_create_blob(struct request *request)
{
    struct api *api = request->api;
    struct blob_id id;

    TRY(request_read_params(request));

    int64_t bytes = request->params[0].integer;

    if (!request->params[0].given)
        return FAIL(STATUS_INVALID_ARGUMENT, "give the blob's size, as in /v1/blobs?bytes=1024");
    if (api->state != API_READY)
        return FAIL(STATUS_NOT_READY, "the server is shutting down, and makes no more blobs");
    if (bytes > api->max_body)
        return FAIL(STATUS_TOO_LARGE, "a blob may have %" PRId64 " bytes (--max-body)",
                    api->max_body);
    TRY(blob_create(&api->engine->blobs, request->scope, bytes, &id));
    return request_reply_json(request,
                              json_pack("{s:s, s:I}", "blob", id.text, "bytes", (json_int_t)bytes));
}

enum status handle_put_blob(struct request *request)
{
    blob_part_finish(request->body_reader.part);
    return reply_no_content(&request->reply);
}

enum status handle_get_blob(struct request *request)
{
    const struct param_value *length = &request->params[1];
    struct rope *blob;

    TRY(request_read_params(request));
    TRY(blob_read(&request->api->engine->blobs, request->scope, request->match.blob,
                  &request->job->arena, &blob));

    int64_t offset = request->params[0].integer;
    int64_t bytes = length->given ? length->integer : blob->size - offset;

    if (offset > blob->size || bytes > blob->size - offset)
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "offset and length reach past the end of the blob, which has %" PRId64 " bytes",
                    blob->size);
    TRY(reply_open(&request->reply, 200, MEDIA_BYTES));
    TRY(reply_splice(&request->reply, rope_range(blob, offset, bytes), bytes));
    return reply_close(&request->reply);
}

enum status handle_delete_blob(struct request *request)
{
    TRY(request_read_params(request));
    TRY(blob_delete(&request->api->engine->blobs, request->scope, request->match.blob));
    return reply_no_content(&request->reply);
}
