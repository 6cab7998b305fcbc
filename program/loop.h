/*
 * Loops, and the builder that adds steps to a program which may have them. The builder hoists: it
 * puts each step in the outermost list in which its inputs are known, so that what a loop does not
 * change is computed once. A loop belongs to its program.
 */
#pragma once

#include "program/program.h"

#define LOOP_PASSES_NAME "iterations"

enum { REPEAT_COUNT, REPEAT_COLLECT_EVERY };

/* This declares a loop's name and parameters. It has no route, and cannot be called. */
extern const struct op op_repeat;

struct carry {
    const char *name;
    int first;   /* the slot outside the loop that the first pass starts from */
    int current; /* the slot that the body reads */
    int next;    /* the slot that a pass hands on */
};

struct collection {
    const char *name;
    int row;
};

/*
 * The inputs of a loop's step are all the slots outside it that it reads. The outputs are the
 * carried values, then the collected ones, and last the number of passes.
 */
struct loop {
    int number; /* among the program's loops */
    int depth;  /* 1 for a loop that is written in no other */
    int64_t count, collect_every;
    struct step *steps;
    struct carry *carries;
    struct collection *collections;
    int step_count, carry_count, collection_count;
    int index;                            /* the slot that has the pass's number */
    int until;                            /* or NO_SLOT */
    bool carries_by_key, collects_by_key; /* the request wrote an object, and not a list */
    bool is_random;                       /* some step inside it is */
};

struct loop_size {
    int steps; /* with those of the loops inside it */
    int carries, collections;
};

/* The slots that a loop needs besides those of its steps. */
static inline int loop_slot_count(struct loop_size size)
{
    return 2 * size.carries + size.collections + 2;
}

/* The slots that are read at the end of a pass, by number. Some may be NO_SLOT. */
int loop_end_read_count(const struct loop *loop);
int loop_end_read(const struct loop *loop, int n);

/* These pass a status on, placing a failure at a carried or a collected name. */
enum status error_at_carry(const struct loop *loop, int index, enum status status);
enum status error_at_collection(const struct loop *loop, int index, enum status status);

/* It is ready once `program` is set and the rest is zero. */
struct builder {
    struct program *program;
    struct place place;                    /* of the next step */
    struct loop *open[MAX_LOOP_DEPTH + 1]; /* by depth, from 1 */
};

/* Adds a copy of the step, as program_add_step does. */
enum status builder_add_step(struct builder *builder, struct step *step);

/*
 * Opens a loop, whose body the next steps are. The caller sets each carry's name and `first` now,
 * and their `next`, the collections and `until` before it ends the loop.
 */
enum status builder_begin_loop(struct builder *builder, const struct param_value *params,
                               struct loop_size size, struct loop **made);

/* Closes the innermost loop, and describes its step. */
enum status builder_end_loop(struct builder *builder, struct step *step);
