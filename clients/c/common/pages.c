#include "clients/c/common/pages.h"

#include <stdint.h>
#include <sys/mman.h>

void pages_prefer_huge(void *memory, size_t bytes)
{
    size_t lead = -(uintptr_t)memory % HUGE_PAGE;

    if (bytes >= lead + HUGE_PAGE)
        madvise((char *)memory + lead, (bytes - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}
