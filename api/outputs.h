/* Writes the outputs of a job that has run into its request's open reply. */
#pragma once

#include "api/request.h"

/* Checks and charges what writing the outputs as lists will take. Call it before the run. */
enum status outputs_reserve_lists(struct job *job);

/* {"ref", "dtype", "shape"}, left open for more members. */
void outputs_begin_reference(FILE *out, const char *name, const struct tensor *tensor);

/* One output, as a tensor or as a reference. */
enum status outputs_write(struct request *request, const struct output *output);

/* An object with every output under its name, and `meta`. */
enum status outputs_write_all(struct request *request);
