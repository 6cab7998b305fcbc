#include "clients/c/client/error.h"

#include <stdarg.h>
#include <stdio.h>

bool error_set(struct linalgd_error *error, const char *code, const char *format, ...)
{
    va_list arguments;

    *error = (struct linalgd_error){0};
    snprintf(error->code, sizeof error->code, "%s", code);
    va_start(arguments, format);
    vsnprintf(error->detail, sizeof error->detail, format, arguments);
    va_end(arguments);
    return false;
}

bool error_no_memory(struct linalgd_error *error)
{
    return error_set(error, "no_memory", "this process is out of memory");
}
