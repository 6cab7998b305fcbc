/* Assembles the members that scipy.sparse.save_npz writes into one matrix. It keeps no state. */
#pragma once

#include "formats/context.h"

/* This member is a word, such as "csr". */
#define SCIPY_FORMAT_MEMBER "format"

/* Leaves the list alone unless one of its members is a word. The arena owns the matrix. */
enum status scipy_join_members(struct arena *arena, struct member **members);
