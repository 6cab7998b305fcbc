/*
 * A port's open connections, and the watchdog that ends those which take too long. A peer is used
 * by its connection's thread; the rest is safe on any.
 *
 * Beyond its limit a port takes SPARE_PEERS more for a moment each, to answer a probe or say why
 * not.
 */
#pragma once

#include "api/api.h"

#include <sys/queue.h>

enum { SPARE_PEERS = 32 };

struct peer {
    struct peers *peers;
    int socket;
    bool admitted; /* counts toward the limit */
    double opened, request_began;
    _Atomic double deadline;
    _Atomic bool was_cut;
    LIST_ENTRY(peer) link;
};

struct peers {
    int64_t limit;
    double timeout;
    struct connection_counts *counts;
    pthread_mutex_t lock; /* guards the rest, and keeps the listed sockets from closing */
    LIST_HEAD(, peer) list;
    int64_t admitted;
};

/* The new peer has the timeout to begin a request. NULL if memory is short. */
struct peer *peer_open(struct peers *peers, int socket);

/* Call before its socket is closed. */
void peer_close(struct peer *peer);

/* Whether it is within the limit, which it may have come to be since it opened. */
bool peer_admit(struct peer *peer);

/* The connection is ended unless this is called again by then. */
void peer_allow_until(struct peer *peer, double deadline);

void peers_cut_overdue(struct peers *peers);
