#include "server/http.h"

#include "core/util.h"
#include "server/http_tuning.h"
#include "server/log.h"
#include "server/refusal.h"
#include "server/tls.h"

#include <math.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Replies are encoded in blocks of this size, which stay in the CPU's cache until sent. */
#define SEND_BLOCK (256 * KIB)

/* A reply up to this size is sent together with its headers, in one write. */
#define SMALL_REPLY (64 * KIB)

/* A connection stays open this long past its deadline, so that a late body can get a 504. */
#define LATE_BODY_SECONDS 0.5

/*
 * libmicrohttpd clears a connection's memory after on_completed. A client that sends its next
 * request within this time is better served by starting on that than by polling for the request.
 */
#define PROMPT_SECONDS 40e-6

struct header_search {
    const char *name, *value;
    int skipped; /* how many more lines of that name are to be passed over */
};

static enum MHD_Result match_header(void *argument, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    struct header_search *search = argument;

    (void)kind;
    if (strcasecmp(name, search->name) == 0 && search->skipped-- == 0)
        search->value = value;
    return search->value ? MHD_NO : MHD_YES;
}

static const char *find_header(void *connection, const char *name, int index)
{
    struct header_search search = {name, .skipped = index};

    if (index == 0)
        return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    MHD_get_connection_values(connection, MHD_HEADER_KIND, match_header, &search);
    return search.value;
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* Returns the connection's peer, or NULL if allocating it failed. */
static struct peer *peer_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_connection(void *peers, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *peer = peer_open(peers, socket_of(connection));
        if (!*peer)
            shutdown(socket_of(connection), SHUT_RDWR);
    } else if (*peer) {
        peer_close(*peer);
    }
}

/* Gives the client the full timeout, counted from now, for its next step. */
static void restart_timeout(struct peer *peer)
{
    peer_set_deadline(peer, clock_now() + peer->peers->timeout);
}

static void *on_first_line(void *unused, const char *target, struct MHD_Connection *connection)
{
    struct peer *peer = peer_of(connection);

    (void)unused;
    (void)target;
    if (peer) {
        peer->request_began = clock_now();
        peer->is_prompt = peer->request_began - peer->reply_ended < PROMPT_SECONDS;
        restart_timeout(peer);
    }
    return NULL;
}

static bool claim_connection(void *connection, struct owner *owner)
{
    return peer_claim(peer_of(connection), owner);
}

static bool client_gone(void *connection)
{
    return peer_has_left(peer_of(connection));
}

static enum MHD_Result add_to_query(void *argument, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    struct query *query = argument;

    (void)kind;
    if (*name || value) {
        query->names[query->count] = name;
        query->values[query->count++] = value ? value : "";
    }
    return query->count < MAX_QUERY ? MHD_YES : MHD_NO;
}

struct header_check {
    int lengths, hosts, namespaces;
    const char *ambiguity;
};

/* libmicrohttpd 0.9 appends a folded header's second line to its name, hiding the header. */
static bool mangles_folds(void)
{
    return *MHD_get_version() == '0';
}

/*
 * Detects a folded header by its addresses. A name normally lies just before its value, but
 * libmicrohttpd moves a name that it extends to beyond the read buffer.
 */
static bool is_folded(const char *name, const char *value)
{
    return (uintptr_t)value <= (uintptr_t)name + strlen(name) && mangles_folds();
}

/* A name at the very end of the read buffer is extended in place, which is_folded misses. */
static bool may_hide_fold(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);

    return info && info->header_size > HTTP_CONNECTION_MEMORY / 2 - KIB && mangles_folds();
}

/* Finds headers from which a proxy might read a different body length, host or namespace. */
static enum MHD_Result check_header(void *argument, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    struct header_check *check = argument;
    bool is_coding = strcasecmp(name, "Transfer-Encoding") == 0;

    (void)kind;
    check->lengths += is_coding || strcasecmp(name, "Content-Length") == 0;
    check->hosts += strcasecmp(name, "Host") == 0;
    check->namespaces += strcasecmp(name, "Linalgd-Namespace") == 0;
    if (is_folded(name, value))
        check->ambiguity = "a header is folded over two lines; send it on one";
    else if (strpbrk(name, " \t"))
        check->ambiguity = "the name of a header has a space in it or after it";
    else if (check->lengths > 1)
        check->ambiguity =
            "the request has more than one Content-Length or Transfer-Encoding; send one";
    else if (check->hosts > 1)
        check->ambiguity = "the request has more than one Host header; send one";
    else if (check->namespaces > 1)
        check->ambiguity = "the request has more than one Linalgd-Namespace header; send one";
    else if (is_coding && strcasecmp(value, "chunked") != 0)
        check->ambiguity = "the only Transfer-Encoding that this server reads is chunked";
    return check->ambiguity ? MHD_NO : MHD_YES;
}

/* Text that contains %00 stays escaped, because a NUL would silently truncate a name. */
static size_t unescape(void *unused, struct MHD_Connection *connection, char *text)
{
    (void)unused;
    (void)connection;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

static ssize_t read_reply(void *request, uint64_t position, char *buffer, size_t size)
{
    (void)position;
    return request_read_reply(request, buffer, (int64_t)size);
}

static struct MHD_Response *make_response(struct request *request, int64_t length)
{
    if (length > SMALL_REPLY)
        return MHD_create_response_from_callback((uint64_t)length, SEND_BLOCK, read_reply, request,
                                                 NULL);

    char *body = malloc((size_t)length + 1);
    struct MHD_Response *response = NULL;

    if (body) {
        request_read_reply(request, body, length);
        response = MHD_create_response_from_buffer((size_t)length, body, MHD_RESPMEM_MUST_FREE);
    }
    if (!response)
        free(body);
    return response;
}

static bool add_headers(struct MHD_Response *response, const struct reply_head *head)
{
    for (int i = 0; i < head->header_count; i++)
        if (!MHD_add_response_header(response, head->headers[i].name, head->headers[i].value))
            return false;
    return !head->closes || MHD_add_response_header(response, "Connection", "close");
}

static enum MHD_Result answer(struct MHD_Connection *connection, struct peer *peer,
                              struct request *request)
{
    peer_set_deadline(peer, INFINITY); /* The request enforces its own deadline. */

    const struct reply_head *head = request_answer(request);
    struct MHD_Response *response = head ? make_response(request, head->length) : NULL;

    restart_timeout(peer);
    if (!response)
        return MHD_NO;

    enum MHD_Result queued = add_headers(response, head)
                                 ? MHD_queue_response(connection, (unsigned)head->status, response)
                                 : MHD_NO;

    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result begin(struct http *http, struct MHD_Connection *connection, const char *path,
                             const char *method, void **state)
{
    struct peer *peer = peer_of(connection);
    struct header_check check = {0};

    if (!peer)
        return MHD_NO;
    MHD_get_connection_values(connection, MHD_HEADER_KIND, check_header, &check);
    if (may_hide_fold(connection))
        check.ambiguity = "the headers are too long to be read safely; send fewer or shorter ones";

    struct request_head head = {
        .method = method,
        .path = path,
        .began = peer->request_began,
        .on_probe_port = http->is_probe_port,
        .past_limit = !peer_admit(peer),
        .ambiguity = check.ambiguity,
        .header = find_header,
        .claim = claim_connection,
        .watch = {client_gone, connection},
    };

    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_to_query, &head.query);
    *state = request_begin(http->api, &head);
    peer_set_deadline(peer, head.began + http->peers.timeout + LATE_BODY_SECONDS);
    if (!*state)
        return MHD_NO;
    peer->refused_body = request_refuses_body(*state);
    return peer->refused_body ? answer(connection, peer, *state) : MHD_YES;
}

/* libmicrohttpd calls this for the headers, for each piece of the body, and once at the end. */
static enum MHD_Result on_request(void *http, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **state)
{
    struct peer *peer = peer_of(connection);
    struct request *request = *state;
    int64_t received = (int64_t)*size;

    (void)version;
    if (!request)
        return begin(http, connection, path, method, state);
    if (received == 0)
        return answer(connection, peer, request);
    *size = 0;
    request_feed(request, data, received);
    if (!request_refuses_body(request))
        return MHD_YES;
    peer->refused_body = true;
    peer->refusal_sent = refusal_send(connection, peer->socket, request);
    return MHD_NO;
}

/* Polls instead of sleeping, so that a client's next request need not wait for a wake-up. */
static void await_next_request(int socket, double seconds)
{
    struct pollfd watched = {.fd = socket, .events = POLLIN};

    for (double until = clock_now() + seconds; clock_now() < until && poll(&watched, 1, 0) == 0;)
        sched_yield();
}

static void on_completed(void *argument, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how)
{
    struct http *http = argument;
    struct peer *peer = peer_of(connection);
    struct request *request = *state;

    if (!request)
        return;

    bool sent = how == MHD_REQUEST_TERMINATED_COMPLETED_OK || peer->refusal_sent;
    bool lingers = sent && peer->refused_body && !http->is_probe_port;
    double poll_seconds = request_poll_seconds(request);

    if (lingers)
        http->lingering++;
    request_end(request,
                sent            ? STATUS_OK
                : peer->was_cut ? STATUS_DEADLINE_EXCEEDED
                                : STATUS_ABANDONED,
                log_request);
    restart_timeout(peer);
    peer->reply_ended = clock_now();
    if (sent && poll_seconds > 0 && !peer->is_prompt)
        await_next_request(peer->socket, poll_seconds);
    if (lingers) {
        refusal_linger(peer, http->api->max_body);
        http->lingering--;
    }
    *state = NULL;
}

enum status http_start(struct http *http)
{
    bool tls = http->uses_tls;

    http->peers.counts = &http->api->connections;
    pthread_mutex_init(&http->peers.lock, NULL);
    http->daemon = MHD_start_daemon(
        HTTP_FLAGS | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, on_request, http,
        MHD_OPTION_LISTEN_SOCKET, http->socket, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)HTTP_CONNECTION_MEMORY, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)peers_most(&http->peers), MHD_OPTION_NOTIFY_CONNECTION, on_connection,
        &http->peers, MHD_OPTION_URI_LOG_CALLBACK, on_first_line, NULL, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, http, MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        tls ? MHD_OPTION_HTTPS_CERT_CALLBACK2 : MHD_OPTION_END, tls_retrieve,
        MHD_OPTION_HTTPS_PRIORITIES, TLS_PRIORITIES, MHD_OPTION_END);
    return http->daemon ? STATUS_OK : FAIL(STATUS_INTERNAL, "libmicrohttpd did not start");
}

void http_stop(struct http *http)
{
    MHD_stop_daemon(http->daemon);
    pthread_mutex_destroy(&http->peers.lock);
}
