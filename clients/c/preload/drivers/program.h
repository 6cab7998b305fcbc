/* The program that does one call's work on the server, and where its outputs belong. It writes to
 * the caller's memory only in program_deliver, so until then the call can still run locally. One
 * thread uses it. */
#pragma once

#include "clients/c/preload/drivers/matrix.h"

enum { MOST_INPUTS = 4, MOST_OUTPUTS = 6 };

struct program {
    bool failed; /* the description ran out of memory, or the driver gave up */
    char steps[6144];
    size_t length;
    struct linalgd_tensor inputs[MOST_INPUTS];
    char input_paths[MOST_INPUTS][16];
    void *scratch[MOST_INPUTS];
    int input_count, scratch_count, output_count;
    struct output {
        const char *value;
        struct matrix place; /* with no data, the output is only for the driver to read */
        const void *result;  /* packed, once it has arrived */
    } outputs[MOST_OUTPUTS];
};

/* Makes the matrix the value `name`. What may not be touched of it is sent as zeros. */
void program_input(struct program *program, const char *name, struct matrix matrix);

/* Adds a step whose outputs are called `name`. `fields` is a format for its JSON members, with '
 * for each ". */
__attribute__((format(printf, 4, 5))) void program_step(struct program *program, const char *name,
                                                        const char *op, const char *fields, ...);

/* Makes `name` the conjugate transpose of `value`. */
void program_adjoint(struct program *program, const char *name, const char *value);

/* As program_input, but an upper triangle becomes the lower one of the conjugate transpose. */
void program_input_lower(struct program *program, const char *name, struct matrix triangle);

/* Replaces the value `b` by the solution of a triangular system. `side` is "lower" or "upper". */
void program_substitute(struct program *program, const char *matrix, const char *side,
                        bool transposed);

void program_output(struct program *program, const char *value, struct matrix place);

/* Gives zeroed memory that lasts as long as the program, or NULL. */
void *program_scratch(struct program *program, size_t bytes);

/* Writes the request's JSON, without the inputs. Fails if the description did. */
bool program_write(const struct program *program, int timeout_ms, char *text, size_t size);

/* Takes the reply's tensor for an output. Fails unless it has the expected type and shape. */
bool program_receive(struct output *output, const struct linalgd_tensor *tensor);

const void *program_result(const struct program *program, const char *value);
void program_deliver(const struct program *program);
void program_free(struct program *program);
