#include "formats/table/lines.h"

#include "formats/table/cells.h"

static enum status end_line(struct lines *lines, const char *text, int64_t size)
{
    if (lines->started->size > 0) {
        TRY(vector_append(lines->started, text, size));
        text = lines->started->data;
        size = lines->started->size;
        lines->started->size = 0;
    }
    if (++lines->count == 1 && size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        return lines->take(lines->target, text + 3, size - 3);
    return lines->take(lines->target, text, size);
}

static const char *find(const char *data, const char *end, char c)
{
    const char *found = memchr(data, c, (size_t)(end - data));

    return found ? found : end;
}

enum status lines_feed(struct lines *lines, const char *data, int64_t size)
{
    const char *whole = data + size, *end = find(data, whole, '\0'), *feed = find(data, end, '\n');

    while (data < end) {
        /* Python's csv module writes CR CR LF on Windows, unless it is told not to. */
        if (lines->returns > 0 && (*data == '\r' || *data == '\n')) {
            lines->returns = *data++ == '\r' ? lines->returns + 1 : 0;
            continue;
        }
        for (; lines->returns > 1; lines->returns--)
            TRY(end_line(lines, "", 0));
        feed = feed < data ? find(data, end, '\n') : feed;

        const char *stop = find(data, feed, '\r');

        lines->returns = stop < end && *stop == '\r';
        TRY(stop < end ? end_line(lines, data, stop - data)
                       : vector_append(lines->started, data, stop - data));
        data = stop + (stop < end);
    }
    if (end == whole)
        return STATUS_OK;
    return FAIL_IN_ROW(STATUS_MALFORMED_BODY, lines->count + 1, "%s",
                       "has binary data; save the table as text, in UTF-8");
}

enum status lines_finish(struct lines *lines)
{
    const struct vector *last = lines->started;

    /* DOS marks the end of a file. */
    if (last->size == 0 || (last->size == 1 && *last->data == '\x1a'))
        return STATUS_OK;
    return end_line(lines, "", 0);
}
