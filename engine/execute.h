/*
 * The one executor: uploads a job's inputs, runs its steps and downloads its outputs, on the
 * calling thread. It lends the steps their scratch, and returns with the context idle and all
 * the job's device memory given back, or, for outputs that are to be stored, given to their values.
 */
#pragma once

#include "engine/device.h"
#include "engine/job.h"

/* `lost` is set if the device can do no more work in this process. */
enum status execute(struct ctx *ctx, struct device *device, struct values *values, struct job *job,
                    bool *lost);

/* Runs each operation once at an ordinary size, so that no request pays for loading its code. */
enum status execute_warm_up(struct ctx *ctx, struct device *device, struct values *values);
