#include "clients/c/preload/settings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct settings settings;

void say(const char *format, ...)
{
    char line[1400];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *each = line; *each; each++) /* a part of it comes from the network */
        if ((unsigned char)*each < ' ' || *each == 0x7f)
            *each = ' ';
    dprintf(STDERR_FILENO, "linalgd: %s\n", line);
}

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);

    return value && *value ? value : NULL;
}

static void read_variables(void)
{
    const char *url = variable("LINALGD_URL"), *side = variable("LINALGD_MIN_SIDE");
    const char *trace = variable("LINALGD_TRACE");

    settings.trace = trace && strcmp(trace, "0") != 0;
    settings.min_side = side ? strtoll(side, NULL, 10) : -1;
    if (url && side && side[strspn(side, "0123456789")])
        say("LINALGD_MIN_SIDE is \"%s\", not a whole number from 0 up, so all calls run locally",
            side);
    else if (url)
        settings.url = strdup(url);
}

void settings_read(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_variables);
}
