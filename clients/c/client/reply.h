/* Reading a reply. Nothing in it is trusted before it is checked. */
#pragma once

#include "clients/c/client/http.h"

/* Takes over what the exchange received, and fetches and deletes the outputs that came as blobs. */
linalgd_reply *reply_read(linalgd_client *client, struct exchange *exchange,
                          struct linalgd_error *error);
