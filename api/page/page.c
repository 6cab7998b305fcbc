#include "api/page/page.h"

#include "core/util.h"

#include <string.h>

#define SCRIPT "text/javascript; charset=utf-8"

extern const char page_index_html[], page_style_css[], page_main_js[], page_common_js[],
    page_charts_js[], page_tensors_js[], page_try_js[], page_jobs_js[], page_callers_js[],
    page_upload_js[];

static const struct {
    const char *path, *media_type, *text;
} files[] = {
    {"/", MEDIA_PAGE, page_index_html},
    {"/page/style.css", "text/css; charset=utf-8", page_style_css},
    {"/page/main.js", SCRIPT, page_main_js},
    {"/page/common.js", SCRIPT, page_common_js},
    {"/page/charts.js", SCRIPT, page_charts_js},
    {"/page/tensors.js", SCRIPT, page_tensors_js},
    {"/page/try.js", SCRIPT, page_try_js},
    {"/page/jobs.js", SCRIPT, page_jobs_js},
    {"/page/upload.js", SCRIPT, page_upload_js},
    {"/page/callers.js", SCRIPT, page_callers_js},
};

enum status handle_page(struct request *request)
{
    struct reply *reply = &request->reply;

    for (int i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(request->head.path, files[i].path) != 0)
            continue;
        TRY(reply_open(reply, 200, files[i].media_type));
        reply_header(reply, "Content-Security-Policy",
                     "default-src 'self'; img-src data:; frame-ancestors 'none'");
        fputs(files[i].text, reply->out);
        return reply_close(reply);
    }
    return FAIL(STATUS_NOT_FOUND, "the status page has no file %.100s", request->head.path);
}
