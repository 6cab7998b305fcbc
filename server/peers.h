/*
 * Tracks a port's open connections (peers) and ends those that take too long. Each peer belongs to
 * its connection's thread until peer_close frees it. Any thread may call peers_cut_overdue. A full
 * port still accepts connections, as spare peers: to answer probes, to serve a key name that has
 * less than its share, or to send a 503.
 */
#pragma once

#include "api/api.h"

#include <sys/queue.h>

struct peer {
    struct peers *peers;
    int socket;
    bool admitted;               /* The connection counts toward the limit. */
    struct owner *_Atomic owner; /* This is the caller of its last request that had one, or NULL. */
    double opened, request_began, reply_ended;
    bool is_prompt;    /* The current request came very soon after the last reply. */
    bool refused_body; /* The current request was answered before all of its body was read. */
    bool refusal_sent; /* refusal_send has replied while the body was still arriving. */
    _Atomic double deadline;
    _Atomic bool was_cut;
    LIST_ENTRY(peer) link;
};

struct peers {
    int64_t limit;
    double timeout;
    const struct owners *owners; /* These share the limit. It is NULL if there is only one. */
    struct connection_counts *counts;
    pthread_mutex_t lock; /* It guards the members below, and keeps listed sockets open. */
    LIST_HEAD(, peer) list;
    int64_t admitted;
};

/* Returns a bound on the connections that are open, the spare and the closing ones included. */
int64_t peers_most(const struct peers *peers);

/* Adds a peer, which must begin a request within the timeout. Returns NULL if out of memory. */
struct peer *peer_open(struct peers *peers, int socket);

/* Removes and frees the peer. Call it before the socket is closed. */
void peer_close(struct peer *peer);

/* Returns whether the peer is within the limit, admitting it if a place has become free. */
bool peer_admit(struct peer *peer);

/* Counts the peer as an owner's, and admits it if that has less than its share. Returns as above.
 */
bool peer_claim(struct peer *peer, struct owner *owner);

/* Returns whether the client has closed its end. */
bool peer_has_left(const struct peer *peer);

/* Sets when peers_cut_overdue ends the connection. A spare peer gets at most 2 s in all. */
void peer_set_deadline(struct peer *peer, double deadline);

void peers_cut_overdue(struct peers *peers);
