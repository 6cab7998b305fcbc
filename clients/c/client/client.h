/* A client: its settings, which never change, and its idle connections. Nothing here takes a lock,
 * so a child that is forked at any moment can go on using the client. */
#pragma once

#include <curl/curl.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "clients/c/common/threads.h"
#include "clients/c/linalgd.h"

enum { MOST_IDLE = 64, MOST_CONNECTIONS = MOST_THREADS };

struct connection {
    CURL *curl;
    pid_t process; /* the one that made it, and alone may use or close it */
    int socket;    /* while it is idle */
    ino_t inode;
};

struct linalgd_client {
    char *url;     /* with no slash at its end */
    char *ca_file; /* or NULL */
    char *space_header, *key_header;
    int connect_timeout_ms, timeout_ms, connections;
    _Atomic(struct connection *) idle[MOST_IDLE];
};

/* Gives a connection for one thread's use, or NULL if there is no memory. */
struct connection *client_take(struct linalgd_client *client);
void client_give_back(struct linalgd_client *client, struct connection *connection);

/* Whether a request's head can hold this text, which must not end its line. */
bool client_is_one_line(const char *text);
