/* linalgd from C: cc solve.c $(pkg-config --cflags --libs linalgd) -o solve && ./solve [URL].
 * It sends LINALGD_API_KEY if that is set. */
#include <linalgd.h>
#include <stdio.h>

/* Prints the solution or the error, and gives whether there was a solution. */
static bool solve(linalgd_client *client, const char *what, struct linalgd_tensor a,
                  const double b[2])
{
    struct linalgd_tensor inputs[] = {
        a, {.name = "b", .dtype = LINALGD_FLOAT64, .rank = 1, .shape = {2}, .data = b}};
    struct linalgd_error error;
    linalgd_reply *reply = linalgd_call(client, "solve", NULL, inputs, 2, &error);
    const char *code, *detail;

    if (!reply) {
        printf("%s: %s: %s\n", what, error.code, error.detail);
        return false;
    }

    const double *x = linalgd_output(reply, "result")->data;

    printf("%s: %g %g\n", what, x[0], x[1]);
    for (size_t i = 0; linalgd_warning(reply, i, &code, &detail); i++)
        fprintf(stderr, "warning: %s: %s\n", code, detail);
    linalgd_free(reply);
    return true;
}

int main(int argc, char **argv)
{
    struct linalgd_options options = {.url = argc > 1 ? argv[1] : NULL, .space = "example"};
    struct linalgd_tensor a = {.name = "a",
                               .dtype = LINALGD_FLOAT64,
                               .rank = 2,
                               .shape = {2, 2},
                               .data = (double[]){2, 1, 0, 4}};
    struct linalgd_tensor stored = {.name = "a", .ref = "a"};
    struct linalgd_error error;
    linalgd_client *client = linalgd_open(&options, &error);

    if (!client || !linalgd_put(client, "a?ttl_s=600", &a, &error)) {
        fprintf(stderr, "%s: %s\n", error.code, error.detail);
        linalgd_close(client);
        return 1;
    }

    bool solved = solve(client, "solved", a, (double[]){4, 8}) &&
                  solve(client, "with the stored matrix", stored, (double[]){10, 16});

    a.data = (double[]){1, 2, 2, 4};
    solve(client, "refused", a, (double[]){1, 1});
    linalgd_close(client);
    return !solved;
}
