/*
 * The HTTP server of one port: carries requests between libmicrohttpd and the api, on a thread for
 * each connection. Start and stop it from one thread.
 */
#pragma once

#include "server/peers.h"
#include "server/tls.h"

struct http {
    struct api *api;
    int socket;            /* listening; the server takes it over */
    const struct tls *tls; /* or NULL */
    bool is_probe_port;
    struct peers peers; /* the caller sets its limit and timeout */
    struct MHD_Daemon *daemon;
    _Atomic int lingering; /* refused clients that may still be sending */
};

/* The api must outlast the server. */
enum status http_start(struct http *http);

/* Closes every connection, and waits for their threads. */
void http_stop(struct http *http);
