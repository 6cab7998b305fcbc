/*
 * These targets send whole requests, so that whatever a parser lets through also meets the
 * operations. No reply may be a 500 or bad JSON, nor depend on where the body is cut.
 */
#include "core/util.h"
#include "formats/media.h"
#include "tests/fuzz/fuzz.h"

#include <jansson.h>
#include <string.h>

#define TENSOR "/v1/tensors/t"
#define PROGRAM "/v1/programs/p"

struct message {
    const char *method, *path, *content_type, *accept;
    const char *query_name, *query_value;
    const char *body;
    int64_t size;
    const char *header, *lines[2]; /* one more header */
};

static const char *find_header(void *client, const char *name, int index)
{
    const struct message *message = client;

    if (message->header && strcmp(name, message->header) == 0)
        return index < COUNT_OF(message->lines) ? message->lines[index] : NULL;
    if (index > 0)
        return NULL;
    if (strcmp(name, "Host") == 0)
        return "localhost";
    if (strcmp(name, "Content-Type") == 0)
        return message->content_type;
    return strcmp(name, "Accept") == 0 ? message->accept : NULL;
}

static void check_reply(struct request *request, const struct reply_head *head)
{
    char *body = malloc((size_t)head->length + 1);

    REQUIRE(body && request_read_reply(request, body, head->length + 1) == head->length);
    if (head->status >= 500)
        fprintf(stderr, "%.*s", (int)head->length, body);
    REQUIRE(head->status < 500 || head->status == 504 || head->status == 507);
    if (strstr(head->headers[0].value, "json")) {
        json_t *json = json_loadb(body, (size_t)head->length, JSON_DECODE_INT_AS_REAL, NULL);

        REQUIRE(json);
        json_decref(json);
    }
    free(body);
}

/* Sends the body in pieces of that size, and returns the reply's status. */
static int send(struct message message, int64_t piece)
{
    struct request_head head = {
        .method = message.method,
        .path = message.path,
        .began = clock_now(),
        .query = {message.query_name != NULL, 0, {message.query_name}, {message.query_value}},
        .header = find_header,
        .watch.client = &message,
    };
    struct request *request = request_begin(&fuzzed, &head);

    REQUIRE(request);
    for (int64_t at = 0; at < message.size; at += piece) {
        int64_t size = min_i64(piece, message.size - at);
        char *alone = malloc((size_t)size); /* so that reading past a piece is caught */

        REQUIRE(alone);
        request_feed(request, memcpy(alone, message.body + at, (size_t)size), size);
        free(alone);
    }

    const struct reply_head *reply = request_answer(request);

    REQUIRE(reply);

    int status = reply->status;

    check_reply(request, reply);
    request_end(request, STATUS_OK, NULL);
    return status;
}

static void delete_all(void)
{
    struct message message = {"DELETE", "/v1/tensors", .query_name = "all", "true"};

    REQUIRE(send(message, 1) == 204);
}

/* Sends the message whole and then in pieces. Returns the status, and keeps what was stored. */
static int send_both_ways(struct message message)
{
    int whole = send(message, message.size);

    delete_all();

    int cut = send(message, 1 + message.size % 13);

    /* Buffers grow by the piece, so the budget may run out in only one. So may a loop's time. */
    REQUIRE(cut == whole || cut == 413 || whole == 413 || cut == 504 || whole == 504);
    return cut;
}

/* Takes a line off the front of the body. */
static void take_line(struct message *message, char *line, size_t room)
{
    int64_t length = (int64_t)strcspn(message->body, "\n");
    int64_t taken = min_i64(length + 1, message->size);

    snprintf(line, room, "%.*s", (int)length, message->body);
    message->body += taken;
    message->size -= taken;
}

/* The first line names the operation. */
static void call(const char *content_type, const char *data, int64_t size)
{
    char path[40] = "/v1/";
    struct message message = {"POST", path, content_type, .body = data, size};

    take_line(&message, path + strlen(path), sizeof path - strlen(path));
    send_both_ways(message);
    delete_all();
}

void fuzz_json(const char *data, int64_t size)
{
    call(MEDIA_JSON, data, size);
}

void fuzz_frame(const char *data, int64_t size)
{
    call(MEDIA_FRAME, data, size);
}

void fuzz_multipart(const char *data, int64_t size)
{
    call(MEDIA_MULTIPART "; boundary=b", data, size);
}

/* The first line is a call, and the rest is the definition of the program that it calls. */
void fuzz_saved(const char *data, int64_t size)
{
    char arguments[1024];
    struct message definition = {"PUT", PROGRAM, MEDIA_JSON, .body = data, size};

    take_line(&definition, arguments, sizeof arguments);
    if (send(definition, 1 + size % 13) != 201)
        return;
    send((struct message){"GET", .path = PROGRAM}, 1);
    send_both_ways((struct message){"POST", PROGRAM, MEDIA_JSON, .body = arguments,
                                    (int64_t)strlen(arguments)});
    send((struct message){"DELETE", .path = PROGRAM}, 1);
    delete_all();
}

static void store_and_fetch(const char *type, const char *data, int64_t size)
{
    if (send_both_ways((struct message){"PUT", TENSOR, type, .body = data, size}) == 201) {
        int status = send((struct message){"GET", TENSOR, .accept = type}, 1);

        REQUIRE(status == 200 || status == 413 || (status == 406 && strcmp(type, MEDIA_NPZ) == 0));
    }
    delete_all();
}

void fuzz_npy(const char *data, int64_t size)
{
    store_and_fetch(MEDIA_NPY, data, size);
}

void fuzz_matrix_market(const char *data, int64_t size)
{
    store_and_fetch(MEDIA_MATRIX_MARKET, data, size);
}

/* The first two lines are a parameter's name and value. */
void fuzz_table(const char *data, int64_t size)
{
    char lines[2][64];
    struct message message = {"PUT", TENSOR, size % 2 ? MEDIA_CSV : NULL, .body = data, size};

    for (int i = 0; i < COUNT_OF(lines); i++)
        take_line(&message, lines[i], sizeof lines[i]);
    message.query_name = *lines[0] ? lines[0] : NULL;
    message.query_value = lines[1];
    if (send_both_ways(message) == 201)
        send((struct message){"GET", TENSOR, .accept = MEDIA_CSV}, 1);
    delete_all();
}

void fuzz_gzip(const char *data, int64_t size)
{
    send_both_ways((struct message){
        "PUT", TENSOR, .body = data, size, size % 2 ? "Content-Encoding" : NULL, {"gzip"}});
    delete_all();
}

void fuzz_archive(const char *data, int64_t size)
{
    send((struct message){"PUT", "/v1/tensors", .query_name = "prefix", "t", data, size}, size);
    delete_all();
    store_and_fetch(MEDIA_NPZ, data, size);
}

/* The first line is repeated in the second's list, where a * stands, so that it is packed. */
void fuzz_lists(const char *data, int64_t size)
{
    struct message rest = {.body = data, size};
    char item[40], frame[200], body[64 * 1024], *end = body;

    take_line(&rest, item, sizeof item);
    take_line(&rest, frame, sizeof frame);
    for (const char *at = frame; *at && end < body + sizeof body / 2; at++)
        for (int i = 0; i < (*at == '*' ? 600 : 1); i++)
            end = *at == '*' ? stpcpy(end, item) : mempcpy(end, at, 1);
    send_both_ways((struct message){"PUT", TENSOR, .body = body, end - body});
    delete_all();
}

void fuzz_slice(const char *data, int64_t size)
{
    static const char *const bodies[] = {
        "{\"x\": [[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [0, 1, 2]]]}",
        "{\"x\": {\"shape\": [0, 4000000000], \"dtype\": \"int8\", \"data\": \"\"}}",
    };
    const char *body = bodies[size % COUNT_OF(bodies)];
    int64_t length = (int64_t)strlen(body);

    send((struct message){"POST", "/v1/slice", .query_name = "slice", data, body, length}, length);
}

/* The first five lines are the path, Content-Type, Accept, and a parameter's name and value. */
void fuzz_headers(const char *data, int64_t size)
{
    char lines[5][256];
    struct message message = {"POST",   lines[0], lines[1], lines[2],
                              lines[3], lines[4], data,     .size = size};

    for (int i = 0; i < COUNT_OF(lines); i++)
        take_line(&message, lines[i], sizeof lines[i]);
    send_both_ways(message);
    delete_all();
}

/* The first two lines are those of a header that holds a list. */
void fuzz_conditions(const char *data, int64_t size)
{
    static const char *const headers[] = {"If-Match", "If-None-Match", "Prefer"};
    struct message rest = {.body = data, size};
    char lines[2][256];

    for (int i = 0; i < COUNT_OF(lines); i++)
        take_line(&rest, lines[i], sizeof lines[i]);
    REQUIRE(send((struct message){"PUT", TENSOR, .body = "1", 1}, 1) == 201);
    for (int i = 0; i < COUNT_OF(headers); i++) {
        struct message message = {"PUT", TENSOR, .body = "1", 1, headers[i], {lines[0], lines[1]}};

        send(message, 1);
        message.method = "POST";
        message.path = "/v1/abs";
        message.body = "{\"x\": 1}";
        message.size = (int64_t)strlen(message.body);
        REQUIRE(send(message, message.size) < 300);
    }
    delete_all();
}
