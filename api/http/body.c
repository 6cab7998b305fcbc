#include "api/http/body.h"

#include "api/http/body_size.h"
#include "api/http/form.h"
#include "api/http/uploads.h"

static enum status feed_json(void *target, const char *data, int64_t size)
{
    struct request *request = target;

    TRY(scanner_feed(&request->source.scanner, data, size));
    return body_size_check_progress(request);
}

static enum status feed_frame(struct request *request, const char *data, int64_t size)
{
    struct frame *frame = &request->source.frame;
    int64_t declared = request->declared_length, start, end;

    TRY(frame_find_json(frame, data, size, declared, &start, &end));
    TRY(scanner_feed(&request->source.scanner, data + start, end - start));
    if (end < size)
        TRY(frame_append_raw(frame, &request->job->arena, data + end, size - end, declared));
    return body_size_check_progress(request);
}

/* Takes the body as it is without its Content-Encoding. */
static enum status feed_decoded(void *target, const char *data, int64_t size)
{
    struct request *request = target;
    struct body_reader *reader = &request->body_reader;

    if (reader->multipart)
        return multipart_feed(reader->multipart, data, size);
    return reader->file ? file_reader_feed(reader->file, data, size)
                        : feed_frame(request, data, size);
}

static enum status begin_blob(struct request *request, bool is_gzip)
{
    if (is_gzip)
        return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                    "the body has Content-Encoding 'gzip'; send a blob's parts uncompressed");
    if (request_header(request, "Content-Range"))
        return FAIL(STATUS_INVALID_ARGUMENT,
                    "Content-Range is not read; give the part's place as ?offset=");
    TRY(request_read_params(request));
    return blob_part_begin(request->source.blobs, request->scope, request->match.blob,
                           &request->job->arena, request->params[0].integer,
                           request->declared_length, &request->body_reader.part);
}

/* The first bytes override the Content-Type, which curl -T omits and curl -d gets wrong. */
static enum status begin_file(struct request *request)
{
    struct body_reader *reader = &request->body_reader;
    struct file_source source = {reader->form,
                                 request->declared_length,
                                 reader->gzip != NULL,
                                 {feed_json, request},
                                 !request->match.route->takes_file};

    return file_reader_new(&request->files, source, &reader->file);
}

enum status body_begin(struct request *request)
{
    struct body_reader *reader = &request->body_reader;
    const char *content_type = request_header(request, "Content-Type");
    bool is_gzip;

    TRY(request_apply_timeout(request));
    TRY(media_read_encoding(request_header(request, "Content-Encoding"), &is_gzip));
    if (request->match.blob)
        return begin_blob(request, is_gzip);
    TRY(uploads_begin(request));
    if (is_gzip) {
        request->declared_length = 0;
        TRY(filter_new(&request->job->arena, FILTER_GZIP, &request->files, 0,
                       (struct sink){feed_decoded, request}, &reader->gzip));
    }
    reader->form = media_of_body(content_type);
    if (reader->form == MEDIA_FORM_MULTIPART)
        TRY(form_begin(request, content_type));
    else if (reader->form != MEDIA_FORM_FRAME)
        TRY(begin_file(request));
    return body_size_check_length(request);
}

enum status body_feed(struct request *request, const char *data, int64_t size)
{
    struct body_reader *reader = &request->body_reader;

    if (reader->part)
        return blob_part_write(reader->part, data, size);
    return reader->gzip ? filter_feed(reader->gzip, data, size) : feed_decoded(request, data, size);
}

enum status body_finish(struct request *request)
{
    struct body_reader *reader = &request->body_reader;
    struct member *members = NULL;

    if (reader->part)
        return STATUS_OK;
    if (request->match.route->takes_arguments && request->bytes_received == 0)
        return error_unless_allocated(request->body = json_object());
    TRY(reader->gzip ? filter_finish(reader->gzip) : STATUS_OK);
    if (reader->multipart)
        return form_finish(request);
    if (reader->file)
        TRY(file_reader_finish(reader->file, &members));
    else
        TRY(frame_finish(&request->source.frame, &request->job->arena,
                         request->source.scanner.values));
    if (members)
        return uploads_attach(request, members, &request->body);

    enum status status =
        request->body ? STATUS_OK : scanner_finish(&request->source.scanner, &request->body);

    if (status == STATUS_MALFORMED_BODY && request->files.json_may_be_table)
        return FAIL(status, "%.400s; send a table as a part of a form, as curl -F x=@FILE does",
                    error_last()->detail);
    return status;
}
