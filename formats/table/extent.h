/* Finds in a table's first rows where its data begins, and how wide that is. It keeps no state. */
#pragma once

#include "formats/table/sample.h"

struct extent {
    const struct sample_row *first, *end; /* the rows of data in the sample */
    int64_t width;                        /* that most of them have */
    int64_t filled;                       /* the same without the empty columns at the end */
};

/* Fails if no row has a number. The first row may yet turn out to be a header of numbers. */
enum status extent_find(const struct table_options *options, const struct sample *sample,
                        struct extent *extent);
