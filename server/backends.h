/* Choosing the backend at start. The only file that knows whether the build has CUDA. */
#pragma once

#include "server/settings.h"

/* "CUDA and CPU backends", or the like. */
extern const char backends_built[];

/* Opens the engine on the backend that the settings ask for, and logs the choice and its reason. */
enum status backends_open(struct engine **engine, const struct settings *settings);
