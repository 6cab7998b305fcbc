/* Parses Content-Type, Content-Encoding and Accept. An absent header is NULL. It keeps no state. */
#pragma once

#include "core/status.h"

#define MEDIA_JSON "application/json"
#define MEDIA_FRAME "application/x-linalgd"
#define MEDIA_NPY "application/x-npy"
#define MEDIA_MATRIX_MARKET "text/x-matrix-market"
#define MEDIA_CSV "text/csv"
#define MEDIA_TSV "text/tab-separated-values"
#define MEDIA_NPZ "application/x-npz"
#define MEDIA_BYTES "application/octet-stream"
#define MEDIA_MULTIPART "multipart/form-data"

/* A reply may have any form except multipart. */
enum media {
    MEDIA_FORM_JSON,
    MEDIA_FORM_FRAME,
    MEDIA_FORM_NPY,
    MEDIA_FORM_MATRIX_MARKET,
    MEDIA_FORM_CSV,
    MEDIA_FORM_TSV,
    MEDIA_FORM_NPZ,
    MEDIA_FORM_MULTIPART
};

extern const char *const media_types[];

static inline bool media_is_file(enum media form)
{
    return form >= MEDIA_FORM_NPY && form < MEDIA_FORM_MULTIPART;
}

static inline bool media_is_table(enum media form)
{
    return form == MEDIA_FORM_CSV || form == MEDIA_FORM_TSV;
}

/* Fails for a Content-Encoding other than gzip. */
enum status media_read_encoding(const char *content_encoding, bool *is_gzip);

/* Returns whether a header, or one item of a list, names this media type, ignoring parameters. */
bool media_names_type(const char *item, const char *type);

/* Returns the body's form. Any unknown type is JSON, because `curl -d` sends the wrong type. */
enum media media_of_body(const char *content_type);

/* Copies a header's parameter, quoted or not. Returns false if it is absent or does not fit. */
bool media_parameter(const char *header, const char *name, char *value, size_t size);

/* Returns how much the client wants a form. 0 means that the form is not acceptable. */
double media_preference(const char *accept, enum media form);
