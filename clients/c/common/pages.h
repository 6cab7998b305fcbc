#pragma once

#include <stddef.h>

enum { HUGE_PAGE = 2 << 20 };

/* Asks for huge pages wherever a whole one fits in this memory. Faults on small pages would take
 * longer than a fast link does. */
void pages_prefer_huge(void *memory, size_t bytes);
