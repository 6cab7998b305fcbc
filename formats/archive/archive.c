#include "formats/archive/archive.h"

#include "core/util.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* libarchive keeps a zip's directory in memory that is not charged, so this bounds it. */
#define LONGEST_DIRECTORY (16 * MIB)
#define PIECE_BYTES (64 * KIB)

struct archive_reader {
    struct archive *archive;
    struct file_context *context;
    int depth;
    const struct rope *file;
    struct rope_reader reader;
    int64_t position;
    int64_t allowance; /* how many more bytes libarchive may read */
    int64_t entries;
    int64_t left; /* of the size that the member declares, which has been counted already */
    char piece[PIECE_BYTES];
};

static la_ssize_t read_file(struct archive *archive, void *source, const void **data)
{
    struct archive_reader *reader = source;
    struct span next = rope_peek(&reader->reader);

    next.size = min_i64(next.size, PIECE_BYTES);
    reader->reader.offset += next.size;
    reader->position += next.size;
    reader->allowance -= next.size;
    *data = next.data;
    if (reader->allowance >= 0)
        return next.size;
    archive_set_error(archive, -1, "its directory is too long");
    return ARCHIVE_FATAL;
}

static la_int64_t seek_file(struct archive *archive, void *source, la_int64_t offset, int whence)
{
    struct archive_reader *reader = source;
    int64_t size = reader->file->size;
    int64_t start = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? reader->position : size;

    if (offset < -start || offset > size - start) {
        archive_set_error(archive, -1, "it points outside itself");
        return ARCHIVE_FATAL;
    }
    reader->position = start + offset;
    reader->reader = rope_range(reader->file, reader->position, size - reader->position);
    return reader->position;
}

static enum status damaged(const struct archive_reader *reader)
{
    const char *reason = archive_error_string(reader->archive);

    if (archive_errno(reader->archive) == ENOMEM)
        return error_unless_allocated(NULL);
    return FAIL(
        STATUS_MALFORMED_BODY,
        "the archive is cut short or damaged (%.*s), or was sent with curl -d rather than -T",
        reason ? (int)min_i64(100, (int64_t)strcspn(reason, "\n")) : 0, reason ? reason : "");
}

static void free_archive(void *archive)
{
    archive_read_free(archive);
}

enum status archive_reader_new(struct arena *scratch, struct file_context *context, int depth,
                               const struct rope *file, struct archive_reader **made)
{
    TRY(arena_allocate(scratch, sizeof **made, made));

    struct archive_reader *reader = *made;

    reader->context = context;
    reader->depth = depth;
    reader->file = file;
    reader->reader = rope_begin(file);
    reader->allowance = LONGEST_DIRECTORY;
    TRY(error_unless_allocated(reader->archive = archive_read_new()));
    TRY(cleanup_add(&scratch->owned, free_archive, reader->archive));
    /* Only a zip's directory, at its end, says which members it has and that it is whole. */
    archive_read_support_format_zip_seekable(reader->archive);
    archive_read_support_format_tar(reader->archive);
    archive_read_set_seek_callback(reader->archive, seek_file);
    return archive_read_open(reader->archive, reader, NULL, read_file, NULL) == ARCHIVE_OK
               ? STATUS_OK
               : damaged(reader);
}

/* Takes an ending off a name, and returns whether it had it. */
static bool cut_ending(char *name, const char *ending)
{
    size_t length = strlen(name), cut = strlen(ending);
    bool has_it = length > cut && strcasecmp(name + length - cut, ending) == 0;

    if (has_it)
        name[length - cut] = '\0';
    return has_it;
}

static enum status describe(struct archive_entry *entry, const char *path, const char *file,
                            struct archive_member *member)
{
    char *name = member->name;

    member->size = max_i64(0, archive_entry_size(entry));
    snprintf(member->label, sizeof member->label, "in the archive's member '%.90s'", path);
    snprintf(name, sizeof member->name, "%s", path);
    member->is_table = false;
    /* NumPy's names are kept whole. Other files lose their folder, in which SuiteSparse puts them.
     */
    if (!cut_ending(name, ".npy")) {
        snprintf(name, sizeof member->name, "%s", file);
        cut_ending(name, ".gz");
        member->is_table = cut_ending(name, ".csv") || cut_ending(name, ".tsv");
        (void)(member->is_table || cut_ending(name, ".mtx") || cut_ending(name, ".txt"));
    }
    if (strcmp(path, "[Content_Types].xml") == 0 || strcmp(path, "mimetype") == 0 ||
        strncmp(path, "_rels/", 6) == 0 || strncmp(path, "xl/", 3) == 0 ||
        strncmp(path, "docProps/", 9) == 0)
        return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE,
                    "this is an Excel or LibreOffice workbook; save the sheet as CSV");
    if (archive_entry_is_encrypted(entry))
        return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE, "the archive is encrypted; unpack it first");
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
        return FAIL(STATUS_UNSUPPORTED_MEDIA_TYPE, "%s: it is a link or the like, and no file",
                    member->label);
    return STATUS_OK;
}

enum status archive_reader_next(struct archive_reader *reader, struct archive_member *member,
                                bool *found)
{
    for (*found = false; !*found;) {
        struct archive_entry *entry;
        int result = archive_read_next_header(reader->archive, &entry);

        if (result == ARCHIVE_EOF)
            return STATUS_OK;
        /* A name that is not ASCII gives a warning, and may then be missing. */
        if (result < ARCHIVE_WARN || result == ARCHIVE_RETRY)
            return damaged(reader);
        if (++reader->entries > MAX_MEMBERS)
            return FAIL(STATUS_TOO_LARGE, "the archive has more than %d members", MAX_MEMBERS);
        reader->allowance = INT64_MAX;

        const char *path =
            archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "(not ASCII)";
        const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

        /* The declared size refuses an honest bomb at once, and unpacking refuses any other. */
        TRY(file_count_unpacked(reader->context, reader->depth,
                                max_i64(0, archive_entry_size(entry))));
        *found = archive_entry_filetype(entry) != AE_IFDIR && strncmp(file, "._", 2) != 0 &&
                 strcmp(file, ".DS_Store") != 0;
        TRY(*found ? describe(entry, path, file, member) : STATUS_OK);
    }
    reader->left = member->size;
    return STATUS_OK;
}

enum status archive_reader_unpack(struct archive_reader *reader, struct sink sink)
{
    for (la_ssize_t size;
         (size = archive_read_data(reader->archive, reader->piece, PIECE_BYTES));) {
        if (size < 0)
            return damaged(reader);
        TRY(file_count_unpacked(reader->context, reader->depth, max_i64(0, size - reader->left)));
        reader->left = max_i64(0, reader->left - size);
        TRY(sink.feed(sink.target, reader->piece, size));
    }
    return STATUS_OK;
}
