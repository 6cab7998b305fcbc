/*
 * Tracks a port's open connections (peers) and ends those that take too long. Each peer belongs to
 * its connection's thread until peer_close frees it. Any thread may call peers_cut_overdue. A full
 * port briefly accepts SPARE_PEERS more connections, to answer probes or send a 503.
 */
#pragma once

#include "api/api.h"

#include <sys/queue.h>

enum { SPARE_PEERS = 32 };

struct peer {
    struct peers *peers;
    int socket;
    bool admitted; /* The connection counts toward the limit. */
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
    struct connection_counts *counts;
    pthread_mutex_t lock; /* It guards the members below, and keeps listed sockets open. */
    LIST_HEAD(, peer) list;
    int64_t admitted;
};

/* Adds a peer, which must begin a request within the timeout. Returns NULL if out of memory. */
struct peer *peer_open(struct peers *peers, int socket);

/* Removes and frees the peer. Call it before the socket is closed. */
void peer_close(struct peer *peer);

/* Returns whether the peer is within the limit, admitting it if a place has become free. */
bool peer_admit(struct peer *peer);

/* Sets when peers_cut_overdue ends the connection. A spare peer gets at most 2 s in all. */
void peer_set_deadline(struct peer *peer, double deadline);

void peers_cut_overdue(struct peers *peers);
