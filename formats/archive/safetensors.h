/* Reads a safetensors file that is held whole. It keeps no state. */
#pragma once

#include "formats/context.h"

/* The members point into `file`, and `arena` owns them. */
enum status safetensors_read(struct arena *scratch, struct arena *arena, struct rope *file,
                             struct member **members);
