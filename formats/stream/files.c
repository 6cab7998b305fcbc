#include "formats/stream/files.h"

#include "core/util.h"
#include "formats/archive/archive.h"
#include "formats/archive/safetensors.h"
#include "formats/archive/scipy.h"
#include "formats/matrix_market.h"
#include "formats/npy.h"
#include "formats/stream/filter.h"
#include "formats/stream/identify.h"
#include "formats/table/table.h"

#include <string.h>

struct file_reader {
    struct file_context *context;
    struct file_source source;
    bool is_member;   /* of an archive */
    bool may_be_word; /* it is the member that names a SciPy matrix's format */
    struct file_head head;
    enum file_format format;
    struct arena scratch; /* what is needed only until the file's end */

    /* Each format uses some of these. */
    struct filter *filter;
    struct file_reader *inner; /* reads what the filter gives */
    struct table *table;
    struct matrix_market *matrix_market;
    struct rope *bytes; /* the file, or as much of it as is held */
    bool is_previewed;
    struct file_needs needs;
};

static enum status refuse_file(const char *what)
{
    return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                "the body is %s, and this route takes several fields; send files as the parts of a "
                "form, as curl -F a=@FILE does",
                what);
}

static enum status refuse_member(void)
{
    return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                "it is not .npy, Matrix Market or a table, as every member must be");
}

/* A body that is declared as another file may still be JSON. */
static bool is_binding(enum media declared)
{
    return declared == MEDIA_FORM_NPY || declared == MEDIA_FORM_MATRIX_MARKET;
}

enum status file_reader_new(struct file_context *context, struct file_source source,
                            struct file_reader **made)
{
    if (source.takes_only_json && is_binding(source.declared))
        return refuse_file(media_types[source.declared]);
    TRY(arena_allocate(context->arena, sizeof **made, made));
    (*made)->context = context;
    (*made)->source = source;
    (*made)->head.declared = source.declared;
    return STATUS_OK;
}

static enum status feed_reader(void *reader, const char *data, int64_t size)
{
    return file_reader_feed(reader, data, size);
}

static enum status open_filter(struct file_reader *reader)
{
    struct file_source unpacked = reader->source;

    unpacked.length = 0;
    unpacked.depth++;
    TRY(file_reader_new(reader->context, unpacked, &reader->inner));
    reader->inner->is_member = reader->is_member;
    return filter_new(&reader->scratch, reader->format == FORMAT_GZIP ? FILTER_GZIP : FILTER_UTF16,
                      reader->context, reader->source.depth,
                      (struct sink){feed_reader, reader->inner}, &reader->filter);
}

static enum status check_format(struct file_reader *reader)
{
    enum media declared = reader->source.declared;

    if (reader->is_member && reader->format == FORMAT_JSON && media_is_table(declared))
        reader->format = FORMAT_TABLE;

    enum file_format format = reader->format;
    bool is_text = format == FORMAT_JSON || format == FORMAT_TABLE;

    if (is_text && is_binding(declared))
        return FAIL(STATUS_MALFORMED_BODY, "the body is declared as %s, but does not begin with %s",
                    media_types[declared],
                    declared == MEDIA_FORM_NPY ? "\\x93NUMPY" : "%%MatrixMarket");
    if (reader->is_member &&
        (format == FORMAT_JSON || format == FORMAT_ARCHIVE || format == FORMAT_SAFETENSORS))
        return refuse_member();
    if (!reader->source.takes_only_json || !format_names[format])
        return STATUS_OK;
    /* Here it is more likely to be mistaken JSON, or a frame that has no type. */
    if ((format == FORMAT_TABLE && !media_is_table(declared)) || format == FORMAT_SAFETENSORS) {
        reader->context->json_may_be_table = format == FORMAT_TABLE;
        reader->format = FORMAT_JSON;
        return STATUS_OK;
    }
    return refuse_file(format_names[format]);
}

static enum status open_format(struct file_reader *reader)
{
    struct arena *arena = reader->context->arena;

    TRY(check_format(reader));
    if (reader->format == FORMAT_JSON)
        return STATUS_OK;
    TRY(arena_branch(arena, &reader->scratch));
    if (reader->format == FORMAT_GZIP || reader->format == FORMAT_UTF16)
        return open_filter(reader);
    if (reader->format == FORMAT_TABLE)
        return table_new(&reader->scratch, reader->context, &reader->table);
    TRY(arena_rope(arena, &reader->bytes));
    if (reader->format == FORMAT_MATRIX_MARKET)
        return matrix_market_new(&reader->scratch, arena, reader->bytes, reader->source.length,
                                 &reader->matrix_market);
    return allocator_check_total(arena->allocator, reader->source.length);
}

/* Refuses a file as soon as its header shows that it cannot be read or cannot fit. */
static enum status preview(struct file_reader *reader)
{
    struct file_context *context = reader->context;
    const struct allocator *allocator = context->arena->allocator;
    const struct rope *bytes = reader->bytes;
    struct file_needs *needs = &reader->needs;

    /* A file of unknown length may go on past its array, and may do so without end. */
    if (reader->format == FORMAT_NPY && reader->is_previewed && bytes->size > needs->held)
        return npy_preview(&reader->scratch, bytes, bytes->size, needs);
    if (reader->is_previewed || bytes->size < FILE_PREVIEW_BYTES)
        return STATUS_OK;
    reader->is_previewed = true;
    if (reader->format == FORMAT_NPY)
        TRY(npy_preview(&reader->scratch, bytes, reader->source.length, needs));
    if (reader->format == FORMAT_MATRIX_MARKET)
        TRY(matrix_market_preview(&reader->scratch, bytes, reader->source.length, needs));
    TRY(allocator_check_total(allocator, allocator->bytes - rope_capacity(bytes) + needs->host));
    return context->check_input(context->request, needs->device);
}

static enum status feed_format(struct file_reader *reader, const char *data, int64_t size)
{
    struct rope *bytes = reader->bytes;
    int64_t length = reader->source.length;

    if (reader->format == FORMAT_JSON)
        return reader->source.json.feed(reader->source.json.target, data, size);
    if (reader->filter)
        return filter_feed(reader->filter, data, size);
    if (reader->table)
        return table_feed(reader->table, data, size);
    if (reader->matrix_market)
        TRY(matrix_market_feed(reader->matrix_market, data, size));
    else
        TRY(rope_append(bytes, data, size,
                        max_i64(size, length ? length - bytes->size : 4 * bytes->size)));
    return preview(reader);
}

static enum status identify(struct file_reader *reader)
{
    TRY(file_identify(&reader->head, &reader->format));
    if (reader->format == FORMAT_UNDECIDED)
        return STATUS_OK;
    TRY(open_format(reader));
    return feed_format(reader, reader->head.bytes, reader->head.size);
}

enum status file_reader_feed(struct file_reader *reader, const char *data, int64_t size)
{
    struct file_head *head = &reader->head;

    /* The head is looked at when it has two fixed lengths, so that the pieces make no difference.
     */
    while (reader->format == FORMAT_UNDECIDED && size > 0) {
        int64_t wanted = head->size < FILE_MAGIC_BYTES ? FILE_MAGIC_BYTES : FILE_HEAD_BYTES;
        int64_t count = min_i64(size, wanted - head->size);

        memcpy(head->bytes + head->size, data, (size_t)count);
        head->size += count;
        data += count;
        size -= count;
        if (head->size == wanted)
            TRY(identify(reader));
    }
    return size > 0 ? feed_format(reader, data, size) : STATUS_OK;
}

static enum status read_member(const struct file_reader *outer, struct archive_reader *archive,
                               const struct archive_member *entry, struct member **member)
{
    struct file_source source = {.length = entry->size, .depth = outer->source.depth + 1};
    struct file_reader *reader;

    source.declared = entry->is_table ? MEDIA_FORM_CSV : MEDIA_FORM_JSON;
    TRY(file_reader_new(outer->context, source, &reader));
    reader->is_member = true;
    reader->may_be_word = strcmp(entry->name, SCIPY_FORMAT_MEMBER) == 0;
    TRY(archive_reader_unpack(archive, (struct sink){feed_reader, reader}));
    TRY(file_reader_finish(reader, member));
    if (!*member)
        return refuse_member();
    (*member)->name = entry->name;
    return arena_copy_text(outer->context->arena, &(*member)->name);
}

static enum status read_archive(struct file_reader *reader, struct member **members)
{
    struct file_context *context = reader->context;
    struct archive_reader *archive;
    struct archive_member entry;
    bool found;

    *members = NULL;
    TRY(archive_reader_new(&reader->scratch, context, reader->source.depth, reader->bytes,
                           &archive));
    for (struct member **last = members;; last = &(*last)->next) {
        TRY(archive_reader_next(archive, &entry, &found));
        if (!found)
            break;
        if (read_member(reader, archive, &entry, last) != STATUS_OK) {
            error_prefix_detail(entry.label);
            return error_last()->status;
        }
    }
    rope_release(reader->bytes);
    if (!*members)
        return FAIL(STATUS_INVALID_ARGUMENT, "the archive is empty");
    return scipy_join_members(context->arena, members);
}

static enum status finish_format(struct file_reader *reader, struct member **members)
{
    struct arena *arena = reader->context->arena;

    if (reader->filter) {
        TRY(filter_finish(reader->filter));
        return file_reader_finish(reader->inner, members);
    }
    if (reader->format == FORMAT_ARCHIVE)
        return read_archive(reader, members);
    if (reader->format == FORMAT_SAFETENSORS)
        return safetensors_read(&reader->scratch, arena, reader->bytes, members);
    TRY(arena_allocate(arena, sizeof **members, members));

    struct member *member = *members;

    member->name = "";
    if (reader->table)
        return table_finish(reader->table, member);
    if (reader->matrix_market)
        return matrix_market_finish(reader->matrix_market, &member->input);
    if (reader->may_be_word && npy_read_word(reader->bytes, member->word, sizeof member->word))
        return STATUS_OK;
    TRY(npy_read(arena, reader->bytes, &member->input));
    if (member->input.bytes != reader->bytes)
        rope_release(reader->bytes);
    return STATUS_OK;
}

enum status file_reader_finish(struct file_reader *reader, struct member **members)
{
    *members = NULL;
    reader->head.is_whole = true;
    if (reader->format == FORMAT_UNDECIDED)
        TRY(identify(reader));
    if (reader->format == FORMAT_JSON)
        return STATUS_OK;
    TRY(finish_format(reader, members));
    arena_release(&reader->scratch);
    return STATUS_OK;
}
