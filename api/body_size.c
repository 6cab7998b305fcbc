#include "api/body_size.h"

#include "api/fields.h"
#include "api/modules.h"
#include "api/tensor_read.h"
#include "core/util.h"

#include <string.h>

/* How far before a tensor's data its dtype and shape are looked for. */
enum { LONGEST_DESCRIPTION = 1024 };

/* Base64 gives 3 bytes for 4 characters, and an encoder that escapes "/" may double those. */
static int64_t least_for_json(int64_t length)
{
    return length / 8 * 3;
}

/* Parts are held whole, and their delimiters and headers are not. */
static int64_t least_for_form(const struct multipart *multipart, int64_t length)
{
    return length - (MAX_PARTS + 1) * (multipart->length + (int64_t)sizeof multipart->headers);
}

/* The least host memory that a body with a Content-Length takes. */
static int64_t least_memory(const struct request *request)
{
    const struct body_reader *reader = &request->body_reader;
    int64_t length = request->declared_length;

    switch (reader->form) {
    case MEDIA_FORM_JSON:
        return least_for_json(length);
    case MEDIA_FORM_FRAME:
        if (reader->frame.position <= FRAME_PREFIX)
            return least_for_json(length);
        return length - FRAME_PREFIX - (int64_t)reader->frame.json_length;
    case MEDIA_FORM_MULTIPART:
        return least_for_form(reader->multipart, length);
    default:
        return length;
    }
}

enum status body_size_check_length(const struct request *request)
{
    return request->declared_length
               ? account_check_total(&request->job->account, least_memory(request))
               : STATUS_OK;
}

/* A program may leave an input unused, which then never reaches a device. */
static bool uses_every_input(const struct request *request)
{
    return request->match.tensor || request->match.op;
}

/* A file or a base64 string is looked at once, when enough of it has come. */
static bool is_due(struct body_reader *reader, const struct rope *bytes)
{
    if (bytes == reader->previewed || bytes->size < FILE_PREVIEW_BYTES)
        return false;
    reader->previewed = bytes;
    return true;
}

/* `bytes` have arrived in part, and will need `needed` in all, beside what else is held. */
static enum status check_host(const struct request *request, const struct rope *bytes,
                              int64_t needed)
{
    const struct account *account = &request->job->account;

    return account_check_total(account, account->bytes - rope_capacity(bytes) + needed);
}

/* `size` is the file's whole length, or 0 if that is unknown. */
static enum status check_file(struct request *request, const struct rope *file, int64_t size)
{
    struct file_needs needs;

    if (!is_due(&request->body_reader, file))
        return STATUS_OK;
    TRY(file_preview(request->job, file, size, &needs));
    TRY(check_host(request, file, needs.length));
    /* Earlier parts may have shrunk by the time that this one is read. */
    TRY(account_check_total(&request->job->account, needs.host));
    return uses_every_input(request) ? job_check_device_room(request->job, needs.device)
                                     : STATUS_OK;
}

static enum status check_last_part(struct request *request)
{
    const struct form_part *last = request->body_reader.multipart->last;

    if (!last || request->match.route->handle == handle_put_module) /* whose parts are code */
        return STATUS_OK;

    enum status status = check_file(request, last->bytes, 0);

    return request->match.tensor ? status : error_within(last->name, status);
}

/* The bytes of the tensor whose base64 is arriving, if its dtype and shape came first; else 0. */
static int64_t declared_payload_bytes(const struct scanner *scanner)
{
    int64_t length = min_i64(scanner->token, LONGEST_DESCRIPTION), dtype = 0;
    struct tensor tensor = {0};
    char text[LONGEST_DESCRIPTION];

    memcpy(text, scanner->text + scanner->token - length, (size_t)length);

    char *start = memrchr(text, '{', (size_t)length), *end = memrchr(text, ',', (size_t)length);

    if (!start || !end || end < start)
        return 0;
    *end = '}';

    json_t *members = json_loadb(start, (size_t)(end + 1 - start), 0, NULL);
    json_t *type = field_get(members, "dtype"), *shape = field_get(members, "shape");
    bool described = type && shape &&
                     field_choice(type, "dtype", dtype_names, &dtype) == STATUS_OK &&
                     tensor_read_shape(shape, &tensor) == STATUS_OK;

    json_decref(members);
    tensor.dtype = dtype;
    return described ? tensor_bytes(&tensor) : 0;
}

static enum status check_json(struct request *request)
{
    const struct scanner *scanner = &request->scanner;
    const struct account *account = &request->job->account;
    const struct rope *payload = scanner->state == SCAN_PAYLOAD ? scanner->payload->bytes : NULL;

    /* The scanner charges this much more when it parses the text that it has kept. */
    TRY(account_check_total(account, account->bytes + scanner->node_bytes + 2 * scanner->size));
    if (!payload || !is_due(&request->body_reader, payload))
        return STATUS_OK;
    return check_host(request, payload, declared_payload_bytes(scanner));
}

enum status body_size_check_progress(struct request *request)
{
    const struct body_reader *reader = &request->body_reader;

    TRY(body_size_check_length(request));
    if (reader->multipart)
        return check_last_part(request);
    return reader->file ? check_file(request, reader->file, request->declared_length)
                        : check_json(request);
}
