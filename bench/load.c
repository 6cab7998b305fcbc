/*
 * Sends one request over and over on kept-alive loopback connections, each waiting for its reply.
 * Usage: load PORT CONNECTIONS SECONDS REQUEST_LENGTH, with the request on stdin and after it what
 * every reply's body must begin with. It writes each latency to stdout, in seconds, as a double.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PER_THREAD = 16, MOST_THREADS = 16, MOST_BYTES = 1 << 16, PATIENCE_MS = 30000 };

struct connection {
    double sent;
    size_t have;
    char reply[MOST_BYTES];
};

struct worker {
    pthread_t thread;
    int count;
    struct pollfd sockets[PER_THREAD];
    struct connection connections[PER_THREAD];
    char *latencies;
    size_t latency_bytes;
};

static char input[MOST_BYTES];
static size_t request_length, answer_length;
static double until;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int connect_to(long port)
{
    struct sockaddr_in server = {AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        connect(fd, (struct sockaddr *)&server, sizeof server) != 0)
        err(1, "connecting");
    return fd;
}

static void send_request(struct connection *connection, int fd)
{
    connection->have = 0;
    connection->sent = now();
    if (send(fd, input, request_length, MSG_NOSIGNAL) != (ssize_t)request_length)
        err(1, "sending");
}

/* Takes what has arrived, and tells whether that completes the reply. */
static bool receive(struct connection *connection, int fd, FILE *latencies)
{
    char *reply = connection->reply;
    ssize_t count = recv(fd, reply + connection->have, MOST_BYTES - 1 - connection->have, 0);
    double latency = now() - connection->sent;

    if (count <= 0)
        errx(1, "the server closed the connection, or the reply is too large");
    connection->have += (size_t)count;
    reply[connection->have] = 0;

    const char *blank = strstr(reply, "\r\n\r\n"), *length = strstr(reply, "Content-Length:");

    if (!blank || !length ||
        blank + 4 + strtol(strchr(length, ':') + 1, NULL, 10) > reply + connection->have)
        return false;
    if (strncmp(reply, "HTTP/1.1 200", 12) != 0 ||
        strncmp(blank + 4, input + request_length, answer_length) != 0)
        errx(1, "a wrong reply: %.600s", reply);
    fwrite(&latency, sizeof latency, 1, latencies);
    return true;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    FILE *latencies = open_memstream(&worker->latencies, &worker->latency_bytes);

    if (!latencies)
        err(1, "starting");
    for (int i = 0; i < worker->count; i++)
        send_request(&worker->connections[i], worker->sockets[i].fd);
    for (int open = worker->count; open > 0;) {
        if (poll(worker->sockets, (nfds_t)worker->count, PATIENCE_MS) <= 0)
            errx(1, "the server does not answer");
        for (int i = 0; i < worker->count; i++) {
            struct pollfd *socket = &worker->sockets[i];

            if (!socket->revents || !receive(&worker->connections[i], socket->fd, latencies))
                continue;
            if (now() < until) {
                send_request(&worker->connections[i], socket->fd);
            } else {
                close(socket->fd);
                socket->fd = -1;
                open--;
            }
        }
    }
    if (fclose(latencies) != 0)
        err(1, "recording");
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[MOST_THREADS];
    long connections = argc == 5 ? strtol(argv[2], NULL, 10) : 0;
    long threads = (connections + PER_THREAD - 1) / PER_THREAD;

    if (connections < 1 || threads > MOST_THREADS)
        errx(2, "usage: load PORT CONNECTIONS SECONDS REQUEST_LENGTH");

    size_t size = fread(input, 1, sizeof input, stdin);

    request_length = strtoull(argv[4], NULL, 10);
    if (request_length > size || size == sizeof input)
        errx(2, "the input is shorter than the request, or too long");
    answer_length = size - request_length;
    for (long i = 0; i < connections; i++) {
        struct worker *worker = &workers[i % threads];

        worker->sockets[worker->count++] =
            (struct pollfd){connect_to(strtol(argv[1], NULL, 10)), .events = POLLIN};
    }
    until = now() + strtod(argv[3], NULL);
    for (long i = 0; i < threads; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            errx(1, "cannot start a thread");
    for (long i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        fwrite(workers[i].latencies, 1, workers[i].latency_bytes, stdout);
    }
    return fflush(stdout) != 0;
}
