/* Filling a struct linalgd_error. Inside the library, the pointer to one is never NULL. */
#pragma once

#include "clients/c/linalgd.h"

/* Both return false. */
__attribute__((format(printf, 3, 4))) bool error_set(struct linalgd_error *error, const char *code,
                                                     const char *format, ...);
bool error_no_memory(struct linalgd_error *error);
