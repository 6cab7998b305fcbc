/*
 * The HTTP server: carries requests between libmicrohttpd and the api, on a thread for each
 * connection. Start and stop it from one thread.
 */
#pragma once

#include "server/settings.h"

struct MHD_Daemon;

struct listener {
    int socket;
    char url[96];
};

enum status http_listen(struct listener *listener, const struct address *address);

/* Takes over the listener's socket. The api must outlast the server. */
enum status http_start(struct MHD_Daemon **daemon, const struct listener *listener, struct api *api,
                       int64_t max_connections);

/* Closes every connection, and waits for their threads. */
void http_stop(struct MHD_Daemon *daemon);
