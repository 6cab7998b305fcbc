/*
 * The stages of a call. It is planned on descriptors, which need have no data, and then validated,
 * prepared and run on a context. One thread at a time uses a call.
 */
#pragma once

#include "core/memory/arena.h"
#include "ops/op.h"

/* Starts a call with default parameters, and with none of the declared inputs given. */
void call_init(struct call *call, const struct op *op);

/* Sets the numbers of inputs and outputs. Room for more than can be declared comes from `arena`. */
enum status call_widen(struct call *call, struct arena *arena, int input_count, int output_count);

/* Fails if a required input or parameter is missing. Planning does this first. */
enum status call_check_given(const struct call *call);

enum status call_plan(struct call *call);

/* The scratch that a planned call is sure to need, with the conversions of its inputs, in bytes. */
double call_workspace(const struct call *call);

/* Checks the elements of a planned call whose inputs have data. It changes nothing. */
enum status call_validate(struct ctx *ctx, const struct call *call);

/* Converts the inputs of a validated call, and measures its outputs. It can then be run. */
enum status call_prepare(struct ctx *ctx, struct call *call);

/* Writes the outputs, which have their memory by now. */
enum status call_run(struct ctx *ctx, struct call *call);

/* Whether the size of a planned call's outputs is known only after call_prepare. */
bool call_is_late(const struct call *call);
