/*
 * Finds tables that can be read in two ways. Where something speaks for the less usual way, it
 * fails and names the option that settles it; otherwise it warns. It keeps no state.
 */
#pragma once

#include "formats/table/extent.h"

/* Checks whether the first row of data is a header, such as of years; says if it surely is. */
enum status table_check_labels(struct file_context *context, const struct extent *data,
                               bool *is_header);

/*
 * Checks whether the line above the data names all columns but a first one of row names, as R's
 * write.table has it; says if it does.
 */
enum status table_check_row_names(struct file_context *context, const struct sample *sample,
                                  const struct extent *data, bool *has_row_names);

/* Checks that rows which no header names have been split in the right places. */
enum status table_check_split(struct file_context *context, const struct sample *sample,
                              const struct extent *data);

/* Checks the lines between the header and the data, which may be data that has no numbers. */
enum status table_check_units(struct file_context *context, const struct sample_row *header,
                              const struct extent *data);

/* Returns whether a row looks like units: its cells are short, or in brackets. */
bool row_has_units(const struct sample_row *row);
