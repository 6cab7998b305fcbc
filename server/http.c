#include "server/http.h"

#include "core/util.h"
#include "server/http_tuning.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Replies are encoded a block at a time, which stays in the cache until it is sent. */
#define SEND_BLOCK (256 * KIB)

/* A reply up to this size leaves with its headers, in one write. */
#define SMALL_REPLY (64 * KIB)

/* How long a client that was refused early may go on sending, in all and without a pause. */
#define LINGER_SECONDS 10.0
#define LINGER_PAUSE_MS 500

/* After a quicker request the client is still awake, and this thread hardly sleeps. */
#define LEAST_POLL_SECONDS 200e-6

/* One request on a connection. */
struct exchange {
    struct request *request;
    bool refused_body;
};

static const char *find_header(void *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static bool client_gone(void *connection)
{
    struct pollfd watched = {.fd = socket_of(connection), .events = POLLRDHUP};

    return poll(&watched, 1, 0) > 0;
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

/* An escaped NUL would cut a name short unnoticed, so text that has one stays as it came. */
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

static enum MHD_Result answer(struct MHD_Connection *connection, struct request *request)
{
    const struct reply_head *head = request_answer(request);
    struct MHD_Response *response = head ? make_response(request, head->length) : NULL;

    if (!response)
        return MHD_NO;
    for (int i = 0; i < head->header_count; i++)
        MHD_add_response_header(response, head->headers[i].name, head->headers[i].value);

    enum MHD_Result queued = MHD_queue_response(connection, (unsigned)head->status, response);

    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result begin(struct api *api, struct MHD_Connection *connection, const char *path,
                             const char *method, void **state)
{
    struct request_head head = {
        .method = method,
        .path = path,
        .header = find_header,
        .watch = {client_gone, connection},
    };
    struct exchange *exchange = malloc(sizeof *exchange);

    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_to_query, &head.query);

    struct request *request = exchange ? request_begin(api, &head) : NULL;

    if (!request) {
        free(exchange);
        return MHD_NO;
    }
    *exchange = (struct exchange){request, request_refuses_body(request)};
    *state = exchange;
    return exchange->refused_body ? answer(connection, request) : MHD_YES;
}

/* Called with the headers, then with each piece of the body, then with nothing. */
static enum MHD_Result on_request(void *api, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **state)
{
    struct exchange *exchange = *state;
    int64_t received = (int64_t)*size;

    (void)version;
    if (!exchange)
        return begin(api, connection, path, method, state);
    if (received == 0)
        return answer(connection, exchange->request);
    *size = 0;
    return request_feed(exchange->request, data, received) ? MHD_YES : MHD_NO;
}

/* Closing on unread bytes resets the connection, and the client would never see the refusal. */
static void linger(int socket)
{
    struct pollfd watched = {.fd = socket, .events = POLLIN};
    double until = clock_now() + LINGER_SECONDS;

    shutdown(socket, SHUT_WR);
    while (clock_now() < until && poll(&watched, 1, LINGER_PAUSE_MS) > 0 &&
           recv(socket, NULL, MIB, MSG_TRUNC | MSG_DONTWAIT) > 0)
        continue;
}

/* Spares a client that sends one request after another the time that this thread takes to wake. */
static void await_next_request(int socket, double seconds)
{
    struct pollfd watched = {.fd = socket, .events = POLLIN};

    for (double until = clock_now() + seconds; clock_now() < until && poll(&watched, 1, 0) == 0;)
        sched_yield();
}

static void on_completed(void *unused, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how)
{
    struct exchange *exchange = *state;
    enum status ending = how == MHD_REQUEST_TERMINATED_COMPLETED_OK      ? STATUS_OK
                         : how == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED ? STATUS_DEADLINE_EXCEEDED
                                                                         : STATUS_ABANDONED;

    (void)unused;
    if (!exchange)
        return;
    double poll_seconds = request_poll_seconds(exchange->request);

    request_end(exchange->request, ending, log_request);
    if (poll_seconds >= LEAST_POLL_SECONDS && ending == STATUS_OK)
        await_next_request(socket_of(connection), poll_seconds);
    if (exchange->refused_body && ending == STATUS_OK)
        linger(socket_of(connection));
    free(exchange);
    *state = NULL;
}

static void describe(struct listener *listener, const struct address *address)
{
    bool bracket = address->socket.ss_family == AF_INET6;
    char host[64] = "?", port[8] = "?";

    getnameinfo((const struct sockaddr *)&address->socket, address->size, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(listener->url, sizeof listener->url, "http://%s%s%s:%s", bracket ? "[" : "", host,
             bracket ? "]" : "", port);
}

enum status http_listen(struct listener *listener, const struct address *address)
{
    struct address bound = *address;
    int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int on = 1;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, (const struct sockaddr *)&address->socket, address->size) != 0 ||
        listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound.socket, &bound.size) != 0) {
        const char *why = strerror(errno);

        if (fd >= 0)
            close(fd);
        describe(listener, address);
        return FAIL(STATUS_INTERNAL, "cannot listen on %s: %s", listener->url, why);
    }
    listener->socket = fd;
    describe(listener, &bound);
    return STATUS_OK;
}

enum status http_start(struct MHD_Daemon **daemon, const struct listener *listener, struct api *api,
                       int64_t max_connections)
{
    *daemon = MHD_start_daemon(
        HTTP_FLAGS, 0, NULL, NULL, on_request, api, MHD_OPTION_LISTEN_SOCKET, listener->socket,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HTTP_CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)max_connections, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)ceil(api->timeout), MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL, MHD_OPTION_END);
    return *daemon ? STATUS_OK : FAIL(STATUS_INTERNAL, "libmicrohttpd did not start");
}

void http_stop(struct MHD_Daemon *daemon)
{
    MHD_stop_daemon(daemon);
}
