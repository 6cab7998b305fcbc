/* Socket addresses: reading, naming and listening on them. No state. */
#pragma once

#include "core/status.h"

#include <sys/socket.h>

/* Zeroed, it is no address. */
struct address {
    struct sockaddr_storage socket;
    socklen_t size;
};

struct url {
    char text[96];
};

/* From HOST:PORT. */
bool address_parse(struct address *address, const char *text);

bool address_is_loopback(const struct address *address);
struct url address_url(const struct address *address, bool tls);

/* Gives a listening socket. A port of 0 in `address` becomes the one that was chosen. */
enum status address_listen(struct address *address, bool tls, int *fd);
