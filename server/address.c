#include "server/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool address_parse(struct address *address, const char *text)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const char *colon = strrchr(text, ':');
    struct addrinfo *found;
    char host[256];
    char *end;

    if (!colon || !isdigit((unsigned char)colon[1]) || strtol(colon + 1, &end, 10) > 65535 || *end)
        return false;

    int bracket = text[0] == '[' && colon[-1] == ']';

    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * bracket, text + bracket);
    if (getaddrinfo(host, colon + 1, &hints, &found) != 0)
        return false;
    address->size = found->ai_addrlen;
    memcpy(&address->socket, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

bool address_is_loopback(const struct address *address)
{
    const struct sockaddr_in *v4 = (const void *)&address->socket;
    const struct sockaddr_in6 *v6 = (const void *)&address->socket;

    if (address->socket.ss_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

struct url address_url(const struct address *address, bool tls)
{
    bool bracket = address->socket.ss_family == AF_INET6;
    char host[64] = "?", port[8] = "?";
    struct url url;

    getnameinfo((const struct sockaddr *)&address->socket, address->size, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(url.text, sizeof url.text, "%s://%s%s%s:%s", tls ? "https" : "http",
             bracket ? "[" : "", host, bracket ? "]" : "", port);
    return url;
}

enum status address_listen(struct address *address, bool tls, int *fd)
{
    int on = 1;

    *fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(*fd, (const struct sockaddr *)&address->socket, address->size) == 0 &&
        listen(*fd, SOMAXCONN) == 0 &&
        getsockname(*fd, (struct sockaddr *)&address->socket, &address->size) == 0)
        return STATUS_OK;

    const char *why = strerror(errno);

    if (*fd >= 0)
        close(*fd);
    return FAIL(STATUS_INTERNAL, "cannot listen on %s: %s", address_url(address, tls).text, why);
}
