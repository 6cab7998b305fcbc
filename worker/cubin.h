/* Checks a cubin's ELF tables. The caller owns the cubin, and there is no state. */
#pragma once

#include "engine/modules/protocol/tasks.h"

/*
 * Checks that a cubin is complete, because the driver takes an image without its size. The
 * footprint is 0 unless the cubin `is_linked`.
 */
enum status cubin_inspect(struct bytes cubin, const char *name, int capability, bool *is_linked,
                          int64_t *footprint);
