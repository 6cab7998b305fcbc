#include "formats/context.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum status file_count_unpacked(struct file_context *context, int depth, int64_t bytes)
{
    if (depth >= MAX_PACKINGS)
        return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                    "the file is packed more than %d times over; unpack it first", MAX_PACKINGS);
    if (bytes > context->max_unpacked - context->unpacked[depth])
        return FAIL(STATUS_TOO_LARGE,
                    "the body unpacks to more than the limit of %" PRId64 " bytes (--max-body)",
                    context->max_unpacked);
    context->unpacked[depth] += bytes;
    return deadline_check(context->arena->deadline);
}

enum status file_warn(struct file_context *context, const char *code, const char *format, ...)
{
    struct file_warning **last = &context->warnings;
    va_list arguments;
    int start = 0;

    while (*last)
        last = &(*last)->next;
    TRY(arena_allocate(context->arena, sizeof **last, last));

    char *detail = (*last)->detail;

    (*last)->code = code;
    if (context->part)
        start = snprintf(detail, sizeof(*last)->detail, "in '%.40s', ", context->part);
    va_start(arguments, format);
    vsnprintf(detail + start, sizeof(*last)->detail - (size_t)start, format, arguments);
    va_end(arguments);
    return STATUS_OK;
}
