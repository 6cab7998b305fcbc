#include "formats/stream/filter.h"

#include "core/util.h"

#define ZLIB_CONST
#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <zlib.h>

enum { PIECE_BYTES = 64 * 1024, GZIP_ONLY = 16 };

struct filter {
    enum filter_kind kind;
    struct file_context *context;
    int depth;
    struct sink output;
    z_stream gzip;
    bool at_end; /* of one of the streams that a gzip file may join */
    iconv_t utf16;
    char input[PIECE_BYTES / 4]; /* for UTF-16; it begins with any unfinished character */
    size_t held;
    char piece[PIECE_BYTES];
};

static void *allocate(void *arena, unsigned count, unsigned size)
{
    void *memory;

    return arena_allocate(arena, (int64_t)count * size, &memory) == STATUS_OK ? memory : NULL;
}

static void leave_to_arena(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

static void close_converter(void *converter)
{
    iconv_close(converter);
}

enum status filter_new(struct arena *arena, enum filter_kind kind, struct file_context *context,
                       int depth, struct sink output, struct filter **made)
{
    TRY(file_count_unpacked(context, depth, 0));
    TRY(arena_allocate(arena, sizeof **made, made));

    struct filter *filter = *made;

    filter->kind = kind;
    filter->context = context;
    filter->depth = depth;
    filter->output = output;
    if (kind == FILTER_GZIP) {
        filter->gzip = (z_stream){.zalloc = allocate, .zfree = leave_to_arena, .opaque = arena};
        return inflateInit2(&filter->gzip, GZIP_ONLY + MAX_WBITS) == Z_OK ? STATUS_OK
                                                                          : error_last()->status;
    }
    filter->utf16 = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)filter->utf16 == -1)
        return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                    "this is text in UTF-16, which this host cannot convert; save it as UTF-8");
    return cleanup_add(&arena->owned, close_converter, filter->utf16);
}

static enum status pass_on(struct filter *filter, size_t room_left)
{
    int64_t size = PIECE_BYTES - (int64_t)room_left;

    TRY(file_count_unpacked(filter->context, filter->depth, size));
    return size ? filter->output.feed(filter->output.target, filter->piece, size) : STATUS_OK;
}

static enum status inflate_piece(struct filter *filter, const char *data, int64_t size)
{
    z_stream *stream = &filter->gzip;

    stream->next_in = (const Bytef *)data;
    stream->avail_in = (uInt)size;
    do {
        /* Tape archivers pad a file with zeros. */
        for (; filter->at_end && stream->avail_in > 0 && !*stream->next_in; stream->avail_in--)
            stream->next_in++;
        if (filter->at_end && stream->avail_in == 0)
            break;
        if (filter->at_end)
            inflateReset(stream);
        stream->next_out = (Bytef *)filter->piece;
        stream->avail_out = PIECE_BYTES;

        int result = inflate(stream, Z_NO_FLUSH);

        if (result == Z_MEM_ERROR)
            return error_last()->status;
        /* What came before a fault goes first, so that the error does not depend on the pieces. */
        TRY(pass_on(filter, stream->avail_out));
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return FAIL(STATUS_MALFORMED_BODY,
                        "the gzip data is damaged (%s), or was sent with curl -d rather than -T",
                        stream->msg ? stream->msg : "no reason is known");
        filter->at_end = result == Z_STREAM_END;
    } while (stream->avail_in > 0 || stream->avail_out == 0);
    return STATUS_OK;
}

static enum status convert_piece(struct filter *filter, const char *data, int64_t size)
{
    char *in = filter->input, *out = filter->piece;
    size_t room = PIECE_BYTES;

    memcpy(in + filter->held, data, (size_t)size);
    filter->held += (size_t)size;

    bool is_wrong =
        iconv(filter->utf16, &in, &filter->held, &out, &room) == (size_t)-1 && errno != EINVAL;

    memmove(filter->input, in, filter->held);
    TRY(pass_on(filter, room));
    return is_wrong ? FAIL(STATUS_MALFORMED_BODY, "the file begins as UTF-16, but is not that")
                    : STATUS_OK;
}

enum status filter_feed(struct filter *filter, const char *data, int64_t size)
{
    for (int64_t at = 0, count; at < size; at += count) {
        bool is_gzip = filter->kind == FILTER_GZIP;

        count = min_i64(size - at, is_gzip ? MIB : (int64_t)(sizeof filter->input - filter->held));
        TRY((is_gzip ? inflate_piece : convert_piece)(filter, data + at, count));
    }
    return STATUS_OK;
}

enum status filter_finish(const struct filter *filter)
{
    if (filter->kind == FILTER_GZIP ? filter->at_end : filter->held == 0)
        return STATUS_OK;
    return FAIL(STATUS_MALFORMED_BODY,
                "the %s is cut short, or was sent with curl -d rather than -T",
                filter->kind == FILTER_GZIP ? "gzip data" : "UTF-16 text");
}
