#include "api/routes/downloads.h"

#include "formats/archive/npz.h"
#include "formats/matrix_market.h"
#include "formats/npy.h"
#include "formats/table/write.h"

#include <stdlib.h>
#include <string.h>

/* Finds the output that a file reply holds: `result`, or else the only one that is returned. */
static enum status find_output(const struct job *job, const struct result **found)
{
    int returned = 0;

    for (int i = 0; i < job_program(job)->output_count; i++) {
        if (job->invocation.results[i].change)
            continue;
        *found = &job->invocation.results[i];
        returned++;
        if (strcmp(job_program(job)->outputs[i].name, "result") == 0)
            return STATUS_OK;
    }
    if (returned == 1)
        return STATUS_OK;
    return FAIL(STATUS_NOT_ACCEPTABLE,
                "a file holds result or a lone output, and this request returns %d others; "
                "accept " MEDIA_NPZ " or " MEDIA_JSON ", or store the outputs and GET each",
                returned);
}

static enum status check_archive(const struct job *job)
{
    int returned = job_program(job)->output_count - job->transaction.change_count;

    if (returned == 0)
        return FAIL(STATUS_NOT_ACCEPTABLE,
                    "this request stores all its outputs; accept " MEDIA_JSON);
    for (int i = 0; i < job_program(job)->output_count; i++) {
        const char *name = job_program(job)->outputs[i].name;

        if (job->invocation.results[i].change)
            continue;
        /* A name such as ../x would be a path to whoever unpacks the archive. */
        if (name_check(name, "for an .npz, an output's name") != STATUS_OK)
            return error_last()->status = STATUS_NOT_ACCEPTABLE;
        TRY(npz_check(&job->invocation.results[i].tensor, returned));
    }
    return STATUS_OK;
}

static enum status check_file(const struct job *job, enum media form, const struct result **output)
{
    if (form == MEDIA_FORM_NPZ)
        return check_archive(job);
    TRY(find_output(job, output));
    if (media_is_table(form))
        return table_check(&(*output)->tensor);
    return form == MEDIA_FORM_NPY ? npy_check(&(*output)->tensor)
                                  : matrix_market_check(&(*output)->tensor);
}

enum status downloads_choose(struct request *request)
{
    const char *accept = request_header(request, "Accept");
    double best = media_preference(accept, request->reply_form);

    for (enum media form = MEDIA_FORM_NPY; media_is_file(form); form++)
        if (media_preference(accept, form) > best &&
            check_file(request->job, form, &request->file_output) == STATUS_OK) {
            best = media_preference(accept, form);
            request->reply_form = form;
        }
    if (best == 0) /* only files were acceptable, and check_file has recorded the error */
        return STATUS_NOT_ACCEPTABLE;
    return downloads_check(request);
}

enum status downloads_check(struct request *request)
{
    struct job *job = request->job;
    enum media form = request->reply_form;
    int64_t text = 0;

    if (!media_is_file(form))
        return STATUS_OK;
    TRY(check_file(job, form, &request->file_output));
    if (form == MEDIA_FORM_NPZ)
        text = (int64_t)job_program(job)->output_count * NPZ_MEMBER_BYTES;
    else if (form != MEDIA_FORM_NPY)
        text = (media_is_table(form) ? table_bytes
                                     : matrix_market_bytes)(&request->file_output->tensor);
    /* The charge is doubled because the text is copied as it grows. */
    return allocator_charge(job->arena.allocator, 2 * text);
}

static enum status splice(void *reply, struct rope_reader bytes, int64_t size)
{
    return reply_splice(reply, bytes, size);
}

static enum status write_archive(struct request *request)
{
    struct job *job = request->job;
    struct npz_member *members = calloc((size_t)job_program(job)->output_count, sizeof *members);
    int count = 0;

    TRY(error_unless_allocated(members));
    for (int i = 0; i < job_program(job)->output_count; i++) {
        const struct result *output = &job->invocation.results[i];

        if (!output->change)
            members[count++] = (struct npz_member){job_program(job)->outputs[i].name,
                                                   &output->tensor, output->bytes};
    }

    enum status status = npz_write((struct npz_output){request->reply.out, splice, &request->reply},
                                   members, count, job->invocation.order);

    free(members);
    return status;
}

enum status downloads_write(struct request *request)
{
    const struct job *job = request->job;
    const struct result *output = request->file_output;
    FILE *out = request->reply.out;

    if (request->reply_form == MEDIA_FORM_NPZ)
        return write_archive(request);
    if (request->reply_form == MEDIA_FORM_MATRIX_MARKET)
        return matrix_market_write(&job->arena, out, &output->tensor, output->bytes);
    if (media_is_table(request->reply_form))
        return table_write(&job->arena, out, request->reply_form == MEDIA_FORM_CSV ? ',' : '\t',
                           &output->tensor, output->bytes);

    struct npy_header header = npy_header(&output->tensor, job->invocation.order);

    fwrite(header.bytes, 1, (size_t)header.size, out);
    return reply_splice(&request->reply, rope_begin(output->bytes), output->bytes->size);
}
