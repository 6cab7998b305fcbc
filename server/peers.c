#include "server/peers.h"

#include "core/util.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#define SPARE_SECONDS 2.0

/* On a shared port, a slow client's key must be heard though another name keeps reconnecting. */
enum { SPARE_PEERS = 32, SHARED_SPARE_PEERS = 1024, CLOSING_PEERS = 1024, MOST_LIMITS = 4 };

/* So many of a name's newest connections are looked at before one more is refused. */
enum { MOST_POLLED = 32 };

/* The kth name to come may add a kth of the limit, so thirty names stay within four times it. */
int64_t peers_most(const struct peers *peers)
{
    return MOST_LIMITS * peers->limit + SHARED_SPARE_PEERS + CLOSING_PEERS;
}

/* Needs the lock. */
static void cut(struct peer *peer)
{
    /* Without this option the kernel would keep a reply that the client does not read. */
    static const struct linger discard = {.l_onoff = 1, .l_linger = 0};

    peer->was_cut = true;
    peer->peers->counts->cut++;
    setsockopt(peer->socket, SOL_SOCKET, SO_LINGER, &discard, sizeof discard);
    shutdown(peer->socket, SHUT_RDWR);
}

/* Needs the lock. The oldest spare peers go, so that idle ones cannot keep a newcomer unheard. */
static void limit_spares(struct peers *peers)
{
    int count = 0, most = peers->owners ? SHARED_SPARE_PEERS : SPARE_PEERS;

    for (struct peer *peer = LIST_FIRST(&peers->list); peer; peer = LIST_NEXT(peer, link))
        if (!peer->admitted && !peer->was_cut && ++count > most)
            cut(peer);
}

struct peer *peer_open(struct peers *peers, int socket)
{
    struct peer *peer = malloc(sizeof *peer);

    if (!peer)
        return NULL;
    *peer = (struct peer){.peers = peers, .socket = socket, .opened = clock_now()};
    peer_admit(peer);
    peer_set_deadline(peer, peer->opened + peers->timeout);
    pthread_mutex_lock(&peers->lock);
    LIST_INSERT_HEAD(&peers->list, peer, link);
    if (!peer->admitted)
        limit_spares(peers);
    pthread_mutex_unlock(&peers->lock);
    peers->counts->open++;
    return peer;
}

void peer_close(struct peer *peer)
{
    struct peers *peers = peer->peers;

    peers->counts->open--;
    pthread_mutex_lock(&peers->lock);
    if (peer->owner)
        peer->owner->connections--;
    LIST_REMOVE(peer, link);
    peers->admitted -= peer->admitted;
    pthread_mutex_unlock(&peers->lock);
    free(peer);
}

static bool admit_below(struct peer *peer, int64_t limit)
{
    struct peers *peers = peer->peers;

    if (peer->admitted)
        return true;
    pthread_mutex_lock(&peers->lock);
    peer->admitted = peers->admitted < limit && !peer->was_cut;
    peers->admitted += peer->admitted;
    pthread_mutex_unlock(&peers->lock);
    return peer->admitted;
}

bool peer_admit(struct peer *peer)
{
    return admit_below(peer, peer->peers->limit);
}

/* A full port has at least two holders, if only the connections that have sent no key. */
static int64_t fair_share(const struct peers *peers)
{
    int holders = 0;

    for (const struct owner *owner = peers->owners->first; owner; owner = owner->next)
        holders += owner->connections > 0;
    return divide_up(peers->limit, max_i64(holders, 2));
}

bool peer_has_left(const struct peer *peer)
{
    struct pollfd watched = {.fd = peer->socket, .events = POLLRDHUP};

    return poll(&watched, 1, 0) > 0;
}

/* A client's next connection can arrive before its last, which it has closed, is cleared away. */
static bool is_within_share(struct peers *peers, const struct owner *owner)
{
    int64_t share = fair_share(peers), polls_left = MOST_POLLED;

    pthread_mutex_lock(&peers->lock);

    int64_t excess = owner->connections - share;

    for (const struct peer *peer = LIST_FIRST(&peers->list);
         peer && excess > 0 && excess <= polls_left; peer = LIST_NEXT(peer, link)) {
        if (peer->owner == owner) {
            excess -= peer_has_left(peer);
            polls_left--;
        }
    }
    pthread_mutex_unlock(&peers->lock);
    return excess <= 0;
}

bool peer_claim(struct peer *peer, struct owner *owner)
{
    if (peer->owner != owner) {
        if (peer->owner)
            peer->owner->connections--;
        owner->connections++;
        peer->owner = owner;
    }
    if (peer->admitted || !peer->peers->owners || !is_within_share(peer->peers, owner))
        return peer->admitted;
    return admit_below(peer, INT64_MAX);
}

void peer_set_deadline(struct peer *peer, double deadline)
{
    peer->deadline = peer->admitted ? deadline : fmin(deadline, peer->opened + SPARE_SECONDS);
}

void peers_cut_overdue(struct peers *peers)
{
    double now = clock_now();

    pthread_mutex_lock(&peers->lock);
    for (struct peer *peer = LIST_FIRST(&peers->list); peer; peer = LIST_NEXT(peer, link))
        if (peer->deadline <= now && !peer->was_cut)
            cut(peer);
    pthread_mutex_unlock(&peers->lock);
}
