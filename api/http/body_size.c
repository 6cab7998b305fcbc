#include "api/http/body_size.h"

#include "api/json/fields.h"
#include "core/util.h"

#include <string.h>

/* A tensor's dtype and shape are looked for within this many bytes before its data. */
enum { LONGEST_DESCRIPTION = 1024 };

/* Returns a lower bound on the host memory that a body with a Content-Length needs. */
static int64_t min_host_bytes(const struct request *request)
{
    const struct body_reader *reader = &request->body_reader;
    int64_t length = request->declared_length;

    /* A table may have any number of characters for each number that is kept. */
    if (media_is_table(reader->form) || request->files.options.columns)
        return 0;
    /* A form is taken to need all but its delimiters and headers. */
    if (reader->multipart)
        return length - (MAX_PARTS + 1) * (reader->multipart->length +
                                           (int64_t)sizeof reader->multipart->headers);
    if (request->source.frame.position > FRAME_PREFIX)
        return length - FRAME_PREFIX - (int64_t)request->source.frame.json_length;
    /* Base64 gives 3 bytes for 4 characters, and an encoder that escapes "/" may double those. */
    return media_is_file(reader->form) ? length : length / 8 * 3;
}

enum status body_size_check_length(const struct request *request)
{
    return request->declared_length
               ? allocator_check_total(request->job->arena.allocator, min_host_bytes(request))
               : STATUS_OK;
}

/* A program may never upload an input, so it is not checked. */
enum status body_size_check_input(const struct request *request, int64_t bytes)
{
    if (request->match.route->takes_file || request->match.op)
        TRY(input_check_device_room(&request->job->arena, bytes));
    if (!request->match.route->replaces_tensor)
        return STATUS_OK;
    return store_check_size(&request->api->engine->store, request->scope,
                            request->match.tensor ? request->match.tensor : "", bytes);
}

/* Skips a tensor nested deeper than an input: it is part of a sparse matrix, which may shrink. */
static enum status check_json_input(const struct request *request, int depth, int64_t bytes)
{
    return depth == (request->match.tensor ? 1 : 2) ? body_size_check_input(request, bytes)
                                                    : STATUS_OK;
}

/* Returns true once for each base64 string or raw part, when enough of it has arrived. */
static bool should_preview(struct body_reader *reader, const struct rope *bytes)
{
    if (bytes == reader->previewed || bytes->size < FILE_PREVIEW_BYTES)
        return false;
    reader->previewed = bytes;
    return true;
}

/* Fails if the host budget cannot hold the rope once it has grown to `needed` bytes. */
static enum status check_host(const struct request *request, const struct rope *bytes,
                              int64_t needed)
{
    const struct allocator *allocator = request->job->arena.allocator;

    return allocator_check_total(allocator, allocator->bytes - rope_capacity(bytes) + needed);
}

/* Returns the size of the tensor whose dtype and shape an object gives, or 0 if it gives none. */
static int64_t described_bytes(const json_t *object)
{
    json_t *type = field_get(object, "dtype"), *shape = field_get(object, "shape");
    struct tensor tensor = {0};
    int64_t dtype;

    if (!type || !shape || field_choice(type, "dtype", dtype_names, &dtype) != STATUS_OK)
        return 0;
    tensor.dtype = dtype;
    return tensor_read_shape(shape, &tensor) == STATUS_OK ? tensor_bytes(&tensor) : 0;
}

/* Returns the size of the tensor whose base64 is arriving, if dtype and shape came first, or 0. */
static int64_t declared_payload_bytes(const struct scanner *scanner)
{
    int64_t length = min_i64(scanner->token, LONGEST_DESCRIPTION);
    char text[LONGEST_DESCRIPTION];

    memcpy(text, scanner->text.data + scanner->token - length, (size_t)length);

    char *start = memrchr(text, '{', (size_t)length), *end = memrchr(text, ',', (size_t)length);

    if (!start || !end || end < start)
        return 0;
    *end = '}';

    json_auto_t *members = json_loadb(start, (size_t)(end + 1 - start), 0, NULL);

    return described_bytes(members);
}

static enum status check_json(struct request *request)
{
    const struct scanner *scanner = &request->source.scanner;
    const struct allocator *allocator = request->job->arena.allocator;
    const struct rope *payload = scanner->state == SCAN_PAYLOAD ? scanner->payload->bytes : NULL;

    /* The scanner charges this much more when it parses the text that it has kept. */
    TRY(allocator_check_total(allocator,
                              allocator->bytes + scanner->node_bytes + 2 * scanner->text.size));
    if (!payload || !should_preview(&request->body_reader, payload))
        return STATUS_OK;

    int64_t bytes = declared_payload_bytes(scanner);

    TRY(check_host(request, payload, bytes));
    return check_json_input(request, scanner->depth, bytes);
}

/* Checks the size of each raw tensor in a frame's JSON. The scanner bounds the recursion. */
static enum status check_raw_tensors(const struct request *request, json_t *json, int depth)
{
    json_t *offset = field_get(json, "offset"), *member;
    int64_t bytes = offset && !field_get(json, "blob") ? described_bytes(json) : 0, start;
    int64_t room = request->declared_length ? min_host_bytes(request) : INT64_MAX / 2;
    const char *name;

    /* A tensor that ends beyond the body is skipped, since reading it gives a better error. */
    if (bytes > 0 && field_integer(offset, "offset", 0, room - bytes, &start) == STATUS_OK) {
        TRY(check_host(request, request->source.frame.raw, start + bytes));
        return check_json_input(request, depth, bytes);
    }
    for (size_t i = 0; i < json_array_size(json); i++)
        TRY(error_within_item((int64_t)i,
                              check_raw_tensors(request, json_array_get(json, i), depth + 1)));
    json_object_foreach (json, name, member)
        TRY(error_within(name, check_raw_tensors(request, member, depth + 1)));
    return STATUS_OK;
}

enum status body_size_check_progress(struct request *request)
{
    struct body_reader *reader = &request->body_reader;

    TRY(body_size_check_length(request));
    if (request->source.frame.raw && should_preview(reader, request->source.frame.raw)) {
        /* The JSON is complete once raw bytes arrive, so it is parsed now. */
        TRY(scanner_finish(&request->source.scanner, &request->body));
        return check_raw_tensors(request, request->body, 1);
    }
    return check_json(request);
}
