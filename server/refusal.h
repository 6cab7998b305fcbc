/* Refusing a request whose client is still sending, so that it gets to read why. No state. */
#pragma once

#include "server/peers.h"

struct MHD_Connection;

/*
 * Writes the reply past libmicrohttpd, which takes none in the middle of a body. The connection is
 * good for nothing after this. Tells whether all of it was sent.
 */
bool refusal_send(struct MHD_Connection *connection, int socket, struct request *request);

/*
 * Discards what arrives, since closing on unread bytes would reset the connection: for ten seconds,
 * and then for as long as a body of up to `most` bytes could still have been in time.
 */
void refusal_linger(struct peer *peer, int64_t most);
