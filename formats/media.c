#include "formats/media.h"

#include "core/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const media_types[] = {MEDIA_JSON, MEDIA_FRAME, MEDIA_NPY, MEDIA_MATRIX_MARKET,
                                   MEDIA_CSV,  MEDIA_TSV,   MEDIA_NPZ, MEDIA_MULTIPART};

bool media_names_type(const char *item, const char *type)
{
    item += strspn(item, " \t");
    return strcspn(item, " \t;,") == strlen(type) && strncasecmp(item, type, strlen(type)) == 0;
}

enum status media_read_encoding(const char *content_encoding, bool *is_gzip)
{
    const char *given = content_encoding && *content_encoding ? content_encoding : "identity";

    *is_gzip = media_names_type(given, "gzip") || media_names_type(given, "x-gzip");
    if ((*is_gzip || media_names_type(given, "identity")) && !strchr(given, ','))
        return STATUS_OK;
    return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                "the body has Content-Encoding '%.40s'; send it uncompressed, or with gzip", given);
}

enum media media_of_body(const char *content_type)
{
    for (int form = 0; content_type && form < COUNT_OF(media_types); form++)
        if (media_names_type(content_type, media_types[form]))
            return form;
    return MEDIA_FORM_JSON;
}

bool media_parameter(const char *header, const char *name, char *value, size_t size)
{
    for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
        at += 1 + strspn(at + 1, " \t");

        bool wanted = strncasecmp(at, name, strlen(name)) == 0 && at[strlen(name)] == '=';

        at += strcspn(at, "=;");
        at += *at == '=';

        bool quoted = *at == '"';
        size_t length = strcspn(at + quoted, quoted ? "\"" : "; \t");

        if (wanted)
            return (size_t)snprintf(value, size, "%.*s", (int)length, at + quoted) < size;
        at += quoted + length;
    }
    return false;
}

/* Returns the quality that Accept gives to exactly this range, or -1 if it is not listed. */
static double quality_of(const char *accept, const char *range)
{
    for (const char *item = accept; item; item = strchr(item, ',')) {
        item += strspn(item, ",");
        if (!media_names_type(item, range))
            continue;
        for (item += strcspn(item, ";,"); *item == ';'; item += strcspn(item, ";,")) {
            item += 1 + strspn(item + 1, " \t");
            if (strncasecmp(item, "q=", 2) == 0)
                return strtod(item + 2, NULL);
        }
        return 1;
    }
    return -1;
}

/* At the same quality a type that is named beats a wildcard, and a named file beats the others. */
double media_preference(const char *accept, enum media form)
{
    const char *ranges[] = {media_types[form],
                            *media_types[form] == 't' ? "text/*" : "application/*", "*/*"};
    bool is_file = media_is_file(form);

    if (!accept || !*accept)
        return !is_file;
    for (int i = 0; i < COUNT_OF(ranges); i++) {
        double quality = quality_of(accept, ranges[i]);

        if (quality >= 0)
            return i > 0 ? quality : quality * (is_file ? 1.0002 : 1.0001);
    }
    return 0;
}
