#include "formats/archive/npz.h"

#include "core/util.h"
#include "formats/archive/scipy.h"
#include "formats/npy.h"

#include <archive.h>
#include <archive_entry.h>

struct writer {
    struct archive *archive;
    struct archive_entry *entry;
    struct npz_output output;
    /* The part of a tensor that libarchive has been given, and that it hands back as it is. */
    const void *passing;
    struct rope_reader passed;
};

static la_ssize_t write_bytes(struct archive *archive, void *target, const void *data, size_t size)
{
    struct writer *writer = target;
    struct rope_reader bytes = writer->passed;

    (void)archive;
    if (data != writer->passing)
        return fwrite(data, 1, size, writer->output.text) == size ? (la_ssize_t)size : -1;
    bytes.last = bytes.block;
    bytes.end = bytes.offset + (int64_t)size;
    return writer->output.splice(writer->output.target, bytes, (int64_t)size) == STATUS_OK
               ? (la_ssize_t)size
               : -1;
}

/* Nothing but memory can run out. */
static enum status check(la_ssize_t result)
{
    return result >= 0 ? STATUS_OK : error_unless_allocated(NULL);
}

static enum status begin_member(struct writer *writer, const char *name, struct npy_header header,
                                int64_t bytes)
{
    char path[160];

    snprintf(path, sizeof path, "%s.npy", name);
    archive_entry_copy_pathname(writer->entry, path);
    archive_entry_set_mode(writer->entry, AE_IFREG | 0644);
    archive_entry_set_size(writer->entry, header.size + bytes);
    TRY(check(archive_write_header(writer->archive, writer->entry)));
    return check(archive_write_data(writer->archive, header.bytes, (size_t)header.size));
}

static enum status write_array(struct writer *writer, const char *name, const struct tensor *tensor,
                               enum order order, const struct rope *bytes, int64_t offset)
{
    TRY(begin_member(writer, name, npy_header(tensor, order), tensor_bytes(tensor)));
    writer->passed = rope_range(bytes, offset, tensor_bytes(tensor));
    for (struct span next; (next = rope_peek(&writer->passed)).size;
         writer->passed.offset += next.size) {
        writer->passing = next.data;
        TRY(check(archive_write_data(writer->archive, next.data, (size_t)next.size)));
    }
    return STATUS_OK;
}

static enum status write_sparse(struct writer *writer, const struct npz_member *matrix)
{
    const struct tensor *tensor = matrix->tensor;
    struct csr_layout at = tensor_csr_layout(tensor);
    struct tensor data = {tensor->dtype, 1, .shape = {tensor->entries}};
    struct tensor indices = {DTYPE_INT64, 1, .shape = {tensor->entries}};
    struct tensor starts = {DTYPE_INT64, 1, .shape = {tensor->shape[0] + 1}};
    struct tensor shape = {DTYPE_INT64, 1, .shape = {2}};

    TRY(begin_member(writer, SCIPY_FORMAT_MEMBER, npy_word_header("csr"), 3));
    TRY(check(archive_write_data(writer->archive, "csr", 3)));
    TRY(begin_member(writer, "shape", npy_header(&shape, ORDER_C), tensor_bytes(&shape)));
    TRY(check(archive_write_data(writer->archive, tensor->shape, (size_t)tensor_bytes(&shape))));
    TRY(write_array(writer, "data", &data, ORDER_C, matrix->bytes, 0));
    TRY(write_array(writer, "indices", &indices, ORDER_C, matrix->bytes, at.indices));
    return write_array(writer, "indptr", &starts, ORDER_C, matrix->bytes, at.starts);
}

static enum status write_all(struct writer *writer, const struct npz_member *members, int count,
                             enum order order)
{
    TRY(error_unless_allocated(writer->archive ? writer->entry : NULL));
    TRY(check(archive_write_set_format_zip(writer->archive)));
    TRY(check(archive_write_zip_set_compression_store(writer->archive)));
    TRY(check(archive_write_set_bytes_per_block(writer->archive, 0)));
    TRY(check(archive_write_open(writer->archive, writer, NULL, write_bytes, NULL)));
    for (const struct npz_member *member = members; member < members + count; member++)
        TRY(member->tensor->sparse
                ? write_sparse(writer, member)
                : write_array(writer, member->name, member->tensor, order, member->bytes, 0));
    return check(archive_write_close(writer->archive));
}

enum status npz_check(const struct tensor *tensor, int count)
{
    if (tensor->sparse && count > 1)
        return FAIL(STATUS_NOT_ACCEPTABLE,
                    "an .npz holds a sparse matrix only by itself; store it, and GET it apart");
    return npy_check(&(struct tensor){.dtype = tensor->dtype});
}

enum status npz_write(struct npz_output output, const struct npz_member *members, int count,
                      enum order order)
{
    struct writer writer = {archive_write_new(), archive_entry_new(), .output = output};
    enum status status = write_all(&writer, members, count, order);

    archive_write_free(writer.archive);
    archive_entry_free(writer.entry);
    return status;
}
