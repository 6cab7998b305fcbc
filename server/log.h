/*
 * The log, on standard error: a line for each request, and the server's own messages. Each line
 * is one write, so any thread may log; set the format before they start.
 */
#pragma once

#include "api/api.h"

enum log_format { LOG_TEXT, LOG_JSON, LOG_NONE };

void log_set_format(enum log_format format);

/* Written under LOG_NONE too, which silences only requests. */
void log_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

void log_request(const struct request_record *record);
