/* Content-Type, Content-Encoding and Accept. A header that is absent is NULL. No state. */
#pragma once

#include "core/status.h"

/* Fails for a body that is compressed or is declared to be in a form other than JSON. */
enum status media_check_body(const char *content_type, const char *content_encoding);

/* Fails if the client does not take JSON. */
enum status media_check_accept(const char *accept);
