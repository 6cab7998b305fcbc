#include "formats/multipart.h"

#include "core/util.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum status multipart_new(struct arena *arena, const char *content_type,
                          struct form_receiver receiver, struct multipart **made)
{
    char boundary[LONGEST_BOUNDARY + 1];

    if (!media_parameter(content_type, "boundary", boundary, sizeof boundary) || !*boundary)
        return FAIL(STATUS_MALFORMED_BODY,
                    "a multipart Content-Type needs a boundary of 1 to %d characters; curl -F "
                    "writes the whole header itself",
                    LONGEST_BOUNDARY);
    TRY(arena_allocate(arena, sizeof **made, made));
    (*made)->arena = arena;
    (*made)->receiver = receiver;
    (*made)->length = snprintf((*made)->delimiter, sizeof(*made)->delimiter, "\r\n--%s", boundary);
    (*made)->matched = 2; /* the first delimiter needs no CRLF before it */
    return STATUS_OK;
}

/* Appends to the current part. Bytes before the first part are dropped. */
static enum status append_content(struct multipart *multipart, const char *data, int64_t size)
{
    const struct form_receiver *receiver = &multipart->receiver;

    return multipart->last ? receiver->feed(receiver->target, multipart->last, data, size)
                           : STATUS_OK;
}

/* Reads content up to a delimiter. Its only CR is at its start, so matching never backtracks. */
static enum status take_content(struct multipart *multipart, const char *data, int64_t size,
                                int64_t *taken)
{
    int64_t wanted = multipart->length - multipart->matched;

    if (multipart->matched == 0) {
        int64_t tail = min_i64(size, wanted - 1);
        const char *next = memmem(data, (size_t)size, multipart->delimiter, (size_t)wanted);

        next = next ? next : memrchr(data + size - tail, '\r', (size_t)tail);
        *taken = next ? next - data : size;
        if (*taken > 0)
            return append_content(multipart, data, *taken);
    }
    *taken = min_i64(size, wanted);
    if (memcmp(data, multipart->delimiter + multipart->matched, (size_t)*taken) != 0) {
        int64_t held = multipart->matched;

        *taken = held == 0;
        multipart->matched = 0;
        return append_content(multipart, multipart->delimiter, max_i64(held, 1));
    }
    multipart->matched += *taken;
    if (multipart->matched < multipart->length)
        return STATUS_OK;
    multipart->state = IN_HEADERS;
    multipart->matched = multipart->headers_size = 0;
    return multipart->last ? multipart->receiver.end(multipart->receiver.target, multipart->last)
                           : STATUS_OK;
}

static const char *header_value(const char *line, const char *name)
{
    size_t length = strlen(name);

    return strncasecmp(line, name, length) == 0 ? line + length + strspn(line + length, " \t")
                                                : NULL;
}

static enum status read_headers(struct multipart *multipart, struct form_part *part)
{
    char *rest;

    if (multipart->headers[strspn(multipart->headers, " \t")] != '\r')
        return FAIL(STATUS_MALFORMED_BODY, "a part holds the multipart boundary; choose another");
    for (char *line = strtok_r(multipart->headers, "\r\n", &rest); line;
         line = strtok_r(NULL, "\r\n", &rest)) {
        const char *disposition = header_value(line, "Content-Disposition:");
        const char *encoding = header_value(line, "Content-Transfer-Encoding:");
        const char *type = header_value(line, "Content-Type:");

        part->declared = type ? media_of_body(type) : part->declared;
        if (disposition && !media_parameter(disposition, "name", part->name, sizeof part->name))
            *part->name = '\0';
        if (encoding && (header_value(encoding, "base64") || header_value(encoding, "quoted")))
            return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                        "a part has Content-Transfer-Encoding '%.40s'; send its bytes as they are",
                        encoding);
    }
    if (*part->name)
        return STATUS_OK;
    return FAIL(STATUS_MALFORMED_BODY,
                "part %d needs a Content-Disposition with a name of 1 to %d bytes",
                multipart->count, LONGEST_PART_NAME);
}

static enum status begin_part(struct multipart *multipart)
{
    struct form_part *part;

    if (++multipart->count > MAX_PARTS)
        return FAIL(STATUS_TOO_LARGE, "the body has more than %d parts", MAX_PARTS);
    TRY(arena_allocate(multipart->arena, sizeof *part, &part));
    TRY(read_headers(multipart, part));
    for (const struct form_part *earlier = multipart->first; earlier; earlier = earlier->next)
        if (strcmp(earlier->name, part->name) == 0)
            return FAIL_AT(STATUS_MALFORMED_BODY, part->name, "two parts are named '%s'",
                           part->name);
    *(multipart->last ? &multipart->last->next : &multipart->first) = part;
    multipart->last = part;
    multipart->state = IN_CONTENT;
    return multipart->receiver.begin(multipart->receiver.target, part);
}

static enum status take_header_byte(struct multipart *multipart, char c)
{
    char *text = multipart->headers;
    int64_t size = ++multipart->headers_size;

    if (size == sizeof multipart->headers)
        return FAIL(STATUS_TOO_LARGE, "a part's headers are longer than %zu bytes",
                    sizeof multipart->headers - 1);
    text[size - 1] = c;
    text[size] = '\0';
    if (size == 2 && strcmp(text, "--") == 0)
        multipart->state = AFTER_END;
    return size >= 4 && strcmp(text + size - 4, "\r\n\r\n") == 0 ? begin_part(multipart)
                                                                 : STATUS_OK;
}

enum status multipart_feed(struct multipart *multipart, const char *data, int64_t size)
{
    for (int64_t at = 0, taken; at < size && multipart->state != AFTER_END; at += taken) {
        taken = 1;
        TRY(multipart->state == IN_HEADERS ? take_header_byte(multipart, data[at])
                                           : take_content(multipart, data + at, size - at, &taken));
    }
    return STATUS_OK;
}

enum status multipart_finish(const struct multipart *multipart)
{
    if (multipart->state == AFTER_END)
        return STATUS_OK;
    return FAIL(STATUS_MALFORMED_BODY,
                "the multipart body is cut short, or its lines do not end in CRLF: its closing "
                "boundary never came");
}
