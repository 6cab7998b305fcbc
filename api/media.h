/* Content-Type, Content-Encoding and Accept. A header that is absent is NULL. No state. */
#pragma once

#include "core/status.h"

/* Fails for a body that is compressed, or declared to be in a form other than JSON or a frame. */
enum status media_check_body(const char *content_type, const char *content_encoding);

bool media_is_frame(const char *content_type);

/* Chooses between JSON and a frame. `framed` holds the choice for a client that takes both alike.
 */
enum status media_choose_reply(const char *accept, bool *framed);
