/* Scenarios for liblinalgd, which tests/http/test_c_client.py runs by name against LINALGD_URL. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clients/c/linalgd.h"

#define CHECK(condition) check(condition, #condition, __LINE__)
#define VECTOR(path, type, length, ...)                                                            \
    (struct linalgd_tensor)                                                                        \
    {                                                                                              \
        .name = (path), .dtype = (type), .rank = 1, .shape = {length}, .data = __VA_ARGS__         \
    }

static linalgd_client *client;
static _Thread_local struct linalgd_error error;

static void check(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s; last error: %s: %s\n", line, condition, error.code, error.detail);
    _exit(1);
}

/* Frees the reply. */
static bool has(linalgd_reply *reply, const char *path, const void *bytes, size_t size)
{
    const struct linalgd_tensor *output = reply ? linalgd_output(reply, path) : NULL;
    size_t found = output ? linalgd_dtype_size(output->dtype) : 0;

    for (int axis = 0; output && axis < output->rank; axis++)
        found *= output->shape[axis];

    bool same = output && found == size && memcmp(output->data, bytes, size) == 0;

    linalgd_free(reply);
    return same;
}

static bool refused(linalgd_reply *reply, int status, const char *code, const char *words)
{
    linalgd_free(reply);
    return !reply && error.status == status && strcmp(error.code, code) == 0 &&
           strstr(error.detail, words);
}

static void every_type(void)
{
    unsigned char bits[3 * 16];

    for (enum linalgd_dtype type = LINALGD_BOOL; linalgd_dtype_name(type); type++) {
        for (size_t i = 0; i < sizeof bits; i++)
            bits[i] = type == LINALGD_BOOL ? i % 2 : i + type;
        CHECK(linalgd_put(client, "x", &VECTOR(NULL, type, 3, bits), &error));

        linalgd_reply *reply = linalgd_get(client, "x", &error);

        CHECK(reply && linalgd_output(reply, "result")->dtype == type);
        CHECK(has(reply, "result", bits, 3 * linalgd_dtype_size(type)));
    }
    CHECK(linalgd_put(client, "x", &VECTOR(NULL, LINALGD_INT8, 0, NULL), &error));
    CHECK(has(linalgd_get(client, "x", &error), "result", "", 0));
    CHECK(linalgd_delete(client, "x", &error));
    CHECK(refused(linalgd_get(client, "x", &error), 404, "tensor_not_found", ""));
    CHECK(!linalgd_delete(client, "x", NULL));
}

static void layouts(void)
{
    const float block[] = {1, 2, 3, NAN, 4, 5, 6};
    struct linalgd_tensor x = {"x", LINALGD_FLOAT32, 2, {2, 3}, .leading = 4, .data = block};

    CHECK(has(linalgd_call(client, "abs", NULL, &x, 1, &error), "result",
              (float[]){1, 2, 3, 4, 5, 6}, 24));
    CHECK(has(linalgd_call(client, "abs", "{\"order\": \"F\"}", &x, 1, &error), "result",
              (float[]){1, 4, 2, 5, 3, 6}, 24));
    x = (struct linalgd_tensor){"x", LINALGD_FLOAT32, 2, {3, 2}, true, 4, .data = block};
    CHECK(has(linalgd_call(client, "abs", NULL, &x, 1, &error), "result",
              (float[]){1, 4, 2, 5, 3, 6}, 24));

    struct linalgd_tensor list[] = {VECTOR("tensors/0", LINALGD_INT8, 3, "abc"),
                                    VECTOR("tensors/1", LINALGD_INT8, 0, NULL),
                                    VECTOR("tensors/2", LINALGD_INT8, 2, "de")};

    CHECK(has(linalgd_call(client, "concat", NULL, list, 3, &error), "result", "abcde", 5));
}

static void sparse(void)
{
    const char *fields = "{\"format\": \"coo\", \"shape\": [2, 2]}";
    struct linalgd_tensor parts[] = {VECTOR("row", LINALGD_INT32, 2, (int32_t[]){1, 0}),
                                     VECTOR("col", LINALGD_INT32, 2, (int32_t[]){1, 0}),
                                     VECTOR("values", LINALGD_FLOAT64, 2, (double[]){4, 2})};
    struct linalgd_request put = {"PUT", "/v1/tensors/s", fields, parts, .count = 3};

    linalgd_free(linalgd_send(client, &put, &error));
    CHECK(has(linalgd_get(client, "s", &error), "values", (double[]){2, 4}, 16));
    parts[0].name = "a/row", parts[1].name = "a/col", parts[2].name = "a/values";
    CHECK(has(linalgd_call(client, "solve",
                           "{\"a\": {\"format\": \"coo\", \"shape\": [2, 2]}, \"b\": [2, 8]}",
                           parts, 3, &error),
              "result", (double[]){1, 2}, 16));
    CHECK(linalgd_delete(client, "s", &error));
}

static void replies(void)
{
    const char *code, *detail;
    linalgd_reply *reply = linalgd_call(
        client, "solve", "{\"a\": [[1, 0], [0, 1e-30]], \"b\": [1, 0], \"store\": \"x\"}", NULL, 0,
        &error);

    CHECK(reply && fabs(linalgd_number(reply, "meta/rcond") / 1e-30 - 1) < 1e-9);
    CHECK(isnan(linalgd_number(reply, "meta/backend")) && !linalgd_text(reply, "meta/none/0"));
    CHECK(linalgd_warning(reply, 0, &code, &detail) && !linalgd_warning(reply, 1, NULL, NULL));
    CHECK(strcmp(code, "ill_conditioned") == 0 && *detail);
    CHECK(strcmp(linalgd_text(reply, "meta/warnings/0/code"), code) == 0);
    CHECK(linalgd_header(reply, "x-request-ID") && !linalgd_header(reply, "None"));
    CHECK(strstr(linalgd_json(reply), "\"rcond\"") && !linalgd_output(reply, "meta"));

    struct linalgd_tensor x = *linalgd_output(reply, "result");

    x.name = "x";
    CHECK(!x.data && x.shape[0] == 2);
    CHECK(has(linalgd_call(client, "abs", NULL, &x, 1, &error), "result", (double[]){1, 0}, 16));
    linalgd_free(reply);

    reply = linalgd_send(client, &(struct linalgd_request){"GET", .path = "/metrics"}, &error);
    CHECK(reply && strstr(linalgd_json(reply), "# TYPE") && !linalgd_text(reply, "a"));
    linalgd_free(reply);

    struct linalgd_request remove = {"DELETE", "/v1/tensors/x",
                                     .headers = (const char *[]){"If-Match: \"no\"", NULL}};

    CHECK(refused(linalgd_send(client, &remove, &error), 412, "precondition_failed", ""));
    CHECK(linalgd_delete(client, "x", &error));
}

static void saved_programs_and_jobs(void)
{
    struct linalgd_request request = {
        "PUT", "/v1/programs/twice",
        .fields = "{\"arguments\": [\"x\"], \"outputs\": {\"y\": \"$y\"}, \"steps\": "
                  "[{\"op\": \"add\", \"a\": \"$x\", \"b\": \"$x\", \"as\": \"y\"}]}"};
    struct linalgd_tensor x = VECTOR("x", LINALGD_FLOAT64, 1, (double[]){21});
    char path[256];

    linalgd_free(linalgd_send(client, &request, &error));
    CHECK(has(linalgd_call(client, "programs/twice", NULL, &x, 1, &error), "y", (double[]){42}, 8));
    request = (struct linalgd_request){
        "POST", "/v1/programs/twice",
        NULL,   &x,
        1,      .headers = (const char *[]){"Prefer: respond-async", NULL}};

    linalgd_reply *job = linalgd_send(client, &request, &error);

    CHECK(job && linalgd_header(job, "Location"));
    snprintf(path, sizeof path, "%s/result?wait_s=30", linalgd_header(job, "Location"));
    linalgd_free(job);
    request = (struct linalgd_request){"GET", .path = path};
    CHECK(has(linalgd_send(client, &request, &error), "y", (double[]){42}, 8));
}

static bool input_refused(struct linalgd_tensor x, const char *words)
{
    return refused(linalgd_call(client, "abs", NULL, &x, 1, &error), 0, "invalid_argument", words);
}

static void mistakes(void)
{
    const enum linalgd_dtype type = LINALGD_INT8;
    struct linalgd_tensor x = VECTOR("x", type, 2, "ab");

    CHECK(input_refused(VECTOR(NULL, type, 2, "ab"), "no name"));
    CHECK(input_refused(VECTOR("x", 0, 2, "ab"), "dtype"));
    CHECK(input_refused(VECTOR("x", type, -1, "ab"), "negative"));
    CHECK(input_refused(VECTOR("x", type, 2, NULL), "neither"));
    CHECK(input_refused(VECTOR("x/1", type, 2, "ab"), "earlier place"));
    CHECK(input_refused((struct linalgd_tensor){"x", type, .shape = {2}, .data = "ab"}, "rank"));
    CHECK(input_refused((struct linalgd_tensor){"x", type, 9, .data = "ab"}, "rank"));
    CHECK(input_refused((struct linalgd_tensor){"x", type, 2, {1L << 40, 1L << 40}, .data = ""},
                        "too many"));
    CHECK(input_refused((struct linalgd_tensor){"x", type, 2, {1, 2}, .leading = 1, .data = "ab"},
                        "shorter than a row"));
    CHECK(refused(linalgd_call(client, "abs", "{\"x\": 1}", &x, 1, &error), 0, "invalid_argument",
                  "twice"));
    CHECK(
        refused(linalgd_call(client, "abs", "{x}", &x, 1, &error), 0, "invalid_argument", "JSON"));
    CHECK(refused(linalgd_call(client, "../metrics", NULL, &x, 1, &error), 0, "invalid_argument",
                  "not a name"));
    CHECK(!linalgd_delete(client, "?all=true", &error) && strstr(error.detail, "not a name"));
    CHECK(!linalgd_delete(client, "..", &error) && strstr(error.detail, "not a name"));
    CHECK(refused(linalgd_get(client, "x? HTTP/1.1\r\nA: b", &error), 0, "invalid_argument",
                  "line break"));
    CHECK(refused(linalgd_call(client, "matmul", NULL, &x, 1, &error), 404, "not_found", "gemm"));
    x.name = "a";
    CHECK(refused(linalgd_call(client, "inv", NULL, &x, 1, &error), 400, "shape_mismatch", ""));
    CHECK(strcmp(error.pointer, "/a") == 0);
    CHECK(!linalgd_open(&(struct linalgd_options){.api_key = "k\nA: b"}, &error));
    CHECK(!linalgd_open(&(struct linalgd_options){.url = "file:///dev/null"}, &error));
    CHECK(strstr(error.detail, "http://"));
    CHECK(!linalgd_open(&(struct linalgd_options){.ca_file = "absent.pem"}, &error));
    CHECK(strstr(error.detail, "absent.pem"));
}

/* Two inputs and the output are over 16 MiB in all, and no part ends where a line does. */
static void large(void)
{
    const int64_t rows = 1501, columns = 1499, leading = 1503;
    double *a = malloc(rows * leading * sizeof *a), *sum = malloc(rows * columns * sizeof *sum);
    struct linalgd_tensor inputs[] = {
        {"b", LINALGD_INT8, .data = "\3"},
        {"a", LINALGD_FLOAT64, 2, {rows, columns}, .leading = leading, .data = a}};

    CHECK(a && sum);
    for (int64_t i = 0; i < rows * leading; i++) {
        a[i] = (double)i;
        if (i % leading < columns)
            sum[i / leading * columns + i % leading] = (double)i + 3;
    }
    CHECK(has(linalgd_call(client, "add", NULL, inputs, 2, &error), "result", sum,
              rows * columns * sizeof *sum));
    inputs[1].leading = 0;
    CHECK(linalgd_put(client, "big", &inputs[1], &error));
    CHECK(has(linalgd_get(client, "big", &error), "result", a, rows * columns * sizeof *a));
    CHECK(linalgd_delete(client, "big", &error));
    free(a);
    free(sum);
}

static void *negate_often(void *first)
{
    for (int i = 1; i <= 50; i++) {
        double value = *(double *)first + i;
        struct linalgd_tensor x = VECTOR("x", LINALGD_FLOAT64, 1, &value);

        CHECK(has(linalgd_call(client, "negative", NULL, &x, 1, &error), "result",
                  (double[]){-value}, 8));
    }
    return NULL;
}

static void threads_and_forks(void)
{
    double firsts[] = {100, 200, 300, 400, 500, 600, 700, 800};
    pthread_t threads[8];
    int status;

    for (int i = 0; i < 8; i++)
        CHECK(pthread_create(&threads[i], NULL, negate_often, &firsts[i]) == 0);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);

    pid_t child = fork();

    negate_often(&firsts[child == 0]);
    if (child == 0) {
        linalgd_close(client);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    negate_often(firsts);
}

/* For each line of its input, "METHOD PATH [FIELDS]", prints "ok" or the error. */
static void requests(void)
{
    for (char line[512], *rest; fgets(line, sizeof line, stdin); fflush(stdout)) {
        struct linalgd_request request = {strtok_r(line, " ", &rest), .timeout_ms = 1000};

        request.path = strtok_r(NULL, " \n", &rest);
        request.fields = strtok_r(NULL, "\n", &rest);

        linalgd_reply *reply = linalgd_send(client, &request, &error);

        if (reply)
            printf("ok\n");
        else
            printf("%s %d %d %s\n", error.code, error.status, error.retry_after_s, error.detail);
        linalgd_free(reply);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"every_type", every_type}, {"layouts", layouts},
        {"sparse", sparse},         {"replies", replies},
        {"mistakes", mistakes},     {"saved_programs_and_jobs", saved_programs_and_jobs},
        {"large", large},           {"threads_and_forks", threads_and_forks},
        {"requests", requests},
    };

    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            CHECK((client = linalgd_open(&(struct linalgd_options){.space = "c"}, &error)));
            scenarios[i].run();
            linalgd_close(client);
            return 0;
        }
    return 2;
}
