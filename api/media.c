#include "api/media.h"

#include "api/reply.h"
#include "core/util.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Whether a header, or one item of a list, names this media type, whatever its parameters. */
static bool names_type(const char *item, const char *type)
{
    item += strspn(item, " \t");
    return strcspn(item, " \t;,") == strlen(type) && strncasecmp(item, type, strlen(type)) == 0;
}

enum status media_check_body(const char *content_type, const char *content_encoding)
{
    /* Any other type is read as JSON, because `curl -d` declares a form. */
    static const char *const others[] = {"multipart/form-data", "application/x-npy",
                                         "text/x-matrix-market"};

    if (content_encoding && *content_encoding && !names_type(content_encoding, "identity"))
        return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                    "the body has Content-Encoding '%.40s'; send it uncompressed",
                    content_encoding);
    for (int i = 0; content_type && i < COUNT_OF(others); i++)
        if (names_type(content_type, others[i]))
            return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                        "this route does not take %s; send " MEDIA_JSON " or " MEDIA_FRAME,
                        others[i]);
    return STATUS_OK;
}

bool media_is_frame(const char *content_type)
{
    return content_type && names_type(content_type, MEDIA_FRAME);
}

static const char *next_item(const char *item)
{
    const char *comma = strchr(item, ',');

    return comma ? comma + 1 : NULL;
}

/* The quality that Accept gives to exactly this range; -1 if it is not listed. */
static double quality_of(const char *accept, const char *range)
{
    for (const char *item = accept; item; item = next_item(item)) {
        if (!names_type(item, range))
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

/* A type that is named beats one that only a wildcard matches at the same quality. */
static double preference(const char *accept, const char *type)
{
    const char *ranges[] = {type, "application/*", "*/*"};

    for (int i = 0; i < COUNT_OF(ranges); i++) {
        double quality = quality_of(accept, ranges[i]);

        if (quality >= 0)
            return i == 0 ? quality * 1.0001 : quality;
    }
    return 0;
}

enum status media_choose_reply(const char *accept, bool *framed)
{
    if (!accept || !*accept)
        return STATUS_OK;

    double json = preference(accept, MEDIA_JSON), frame = preference(accept, MEDIA_FRAME);

    if (json == 0 && frame == 0)
        return FAIL(STATUS_NOT_ACCEPTABLE,
                    "Accept is '%.80s', and this route answers in " MEDIA_JSON " or " MEDIA_FRAME,
                    accept);
    if (json != frame)
        *framed = frame > json;
    return STATUS_OK;
}
