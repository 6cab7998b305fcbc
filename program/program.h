/*
 * A program: a list of steps over numbered slots. A slot is an argument or an output of a step, and
 * is written once, or in a loop once in each pass. A single operation is a program of one step.
 *
 * A program holds no tensors, shapes or devices, so it can be run any number of times, on any
 * arguments. One thread builds it. After that it is immutable, and safe on any thread.
 */
#pragma once

#include "core/memory/arena.h"
#include "ops/op.h"

enum { NO_SLOT = -1 };

/* Where a step was written: its index in the program, and then in each of `depth` loops' bodies. */
struct place {
    int depth;
    int index[MAX_LOOP_DEPTH + 1];
};

struct step {
    const struct op *op;
    const struct param_value *params; /* one for each that the operation declares */
    const void *detail;               /* see `struct call`; it must be in the program's arena */
    bool tf32, is_standard, keeps_sparse;
    int input_count, output_count;
    const int *inputs; /* slots, or NO_SLOT for an optional input that is absent */
    int first_output;  /* the outputs are consecutive slots */
    struct place place;
    const struct loop *loop; /* NULL unless the step is a loop; see loop.h */
};

struct program_output {
    const char *name;
    int slot;
};

struct program {
    _Atomic int references;
    struct arena arena;
    int *arguments; /* the slot of each */
    struct step *steps;
    struct program_output *outputs;
    int argument_count, step_count, output_count, slot_count, loop_count;
    uint8_t *depths; /* of the loop whose passes change each slot; NULL if there are no loops */
    bool is_random;
};

/* The most that a program will have of each part. */
struct program_size {
    int arguments, steps, outputs; /* steps count those in loops too */
    int loop_slots;                /* see loop_slot_count */
};

/* Makes an empty program with one reference. The allocator must outlast it. */
enum status program_new(struct allocator *allocator, struct program_size size,
                        struct program **made);
struct program *program_hold(struct program *program);
void program_drop(struct program *program);

/* Returns the new argument's slot. */
int program_add_argument(struct program *program);

/* Describes a step with the inputs and outputs that its operation declares. */
struct step program_step(const struct op *op, const struct param_value *params, const int *inputs);

/* Adds a copy of the step, its parameters and its inputs. Sets the step's `first_output`. */
enum status program_add_step(struct program *program, struct step *step);

/* Does the same, but leaves it to the caller to put the copy, which is `step`, in a list. */
enum status program_own_step(struct program *program, struct step *step);

static inline int program_depth(const struct program *program, int slot)
{
    return program->depths ? program->depths[slot] : 0;
}

/* Passes a status on, placing a failure at a step. `place` may be NULL. */
enum status error_at_place(const struct place *place, enum status status);

/* Copies the name. */
enum status program_add_output(struct program *program, const char *name, int slot);
