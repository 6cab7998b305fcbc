/* Moves large tensors in parts over several connections, by way of the server's blobs. */
#pragma once

#include "clients/c/client/frame.h"

enum { BLOB_ID_SIZE = 129 };

/* Puts a frame's raw bytes in a new blob, and gives its id. After a failure, no blob is left. */
bool blob_upload(linalgd_client *client, const struct frame *frame, int64_t deadline_ms,
                 char id[BLOB_ID_SIZE], struct linalgd_error *error);

bool blob_download(linalgd_client *client, const char *id, char *into, size_t bytes,
                   int64_t deadline_ms, struct linalgd_error *error);

/* Tries briefly, since the blob expires anyway. */
void blob_delete(linalgd_client *client, const char *id);
