/* Follows the files that a scheduler appends to: Slurm's jobcomp file with its rotated copies, or a directory of
 * PBS accounting logs. A file is known by its first bytes, not its name, so renaming it costs nothing; and since
 * reading anything twice changes nothing, a file that cannot be told is simply read again. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/import/import.h"
#include "ingest/sources/source.h"
#include "lib/base/file.h"
#include "lib/db/connection.h"
#include "lib/db/site.h"

extern const char jt_sql_advance_file[];

#define LOOK_AGAIN (5 * JT_SECOND)
enum { FIRST_BYTES = 1024, BLOCK = 16384 };

struct follower {
    const struct jt_settings *settings;
    GHashTable *looked_at; /* path to the inode, size and time that it had */
    struct jt_complaint complaint;
    int64_t next_look;
};

/* The offset after the last whole line; the scheduler may be in the middle of the next. */
static int64_t end_of_lines(int fd, int64_t size)
{
    char block[BLOCK];
    for (int64_t end = size; end > 0; end -= BLOCK) {
        int64_t start = end > BLOCK ? end - BLOCK : 0;
        ssize_t got = pread(fd, block, (size_t)(end - start), start);
        const char *newline = got > 0 ? memrchr(block, '\n', (size_t)got) : NULL;
        if (newline)
            return start + (newline - block) + 1;
    }
    return 0;
}

/* Of the bytes just before an offset. The caller frees it. */
static char *digest_before(int fd, int64_t end)
{
    char last[FIRST_BYTES];
    int64_t start = jt_max(end - FIRST_BYTES, 0);
    size_t length = (size_t)jt_max(pread(fd, last, (size_t)(end - start), start), 0);
    return g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)last, length);
}

static struct jt_input *open_part(const struct jt_settings *settings, const char *path, int fd,
                                  struct jt_input_part part, struct jt_error *err)
{
    lseek(fd, 0, SEEK_SET);
    return jt_input_open_part(dup(fd), path, settings->text[JT_SET_ENCODING], part, err);
}

/* Imports the lines that are new since the last look. The file's start decides its format, once, because later
 * lines may begin within some job's name. A file is read whole each time that it has changed if its line ends
 * cannot be found in its bytes, being gzip or UTF-16, or if its records need what stands above them. */
static int import_new_lines(const struct jt_settings *settings, struct jt_db *db, const char *path, int fd,
                            struct jt_progress *progress, struct jt_error *err)
{
    char first[FIRST_BYTES];
    size_t length = (size_t)jt_max(pread(fd, first, sizeof first, 0), 0);
    bool whole = (length > 2 && memcmp(first, "\x1f\x8b", 2) == 0) ||
                 !jt_encoding_keeps_ascii(settings->text[JT_SET_ENCODING]);
    const char *newline = whole ? NULL : memchr(first, '\n', length);
    g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)first,
                                                          newline ? (size_t)(newline - first) : length);
    json_auto_t *rows =
        jt_db_rows(db, "SELECT to_json(followed) FROM followed WHERE digest = $1", JT_PARAMS(digest), err);
    if (!rows)
        return -1;
    const json_t *known = json_array_get(rows, 0);
    int64_t size = lseek(fd, 0, SEEK_END), done = jt_max(jt_row_number(known, "bytes"), 0);
    struct jt_input_part part = { .to = whole ? size : end_of_lines(fd, size), .line = 1 };
    /* Two files can share their first line, and a file can be written anew. */
    g_autofree char *before_done = digest_before(fd, done);
    bool same = done <= part.to && jt_text_equal(before_done, jt_row_text(known, "last_digest"));
    if (!part.to || (same && done == part.to))
        return 0;
    const struct jt_reader *reader = same ? jt_reader_named(jt_row_text(known, "reader")) : NULL;
    if (reader && reader->reads_parts && !whole) {
        part.from = done;
        part.line = jt_row_number(known, "next_line");
    }

    g_autofree char *last_digest = digest_before(fd, part.to);
    g_autoptr(GTimeZone) zone = jt_site_zone(db, err);
    g_autoptr(jt_input) input = zone ? open_part(settings, path, fd, part, err) : NULL;
    if (input && !reader)
        reader = jt_reader_for(
            input, &(struct jt_read_options){ zone, .delimiter = settings->text[JT_SET_DELIMITER] }, err);
    if (!input || !reader)
        return -1;
    struct jt_import_options how = { .db = db,
                                     .zone = zone,
                                     .cluster = settings->text[JT_SET_CLUSTER],
                                     .delimiter = settings->text[JT_SET_DELIMITER],
                                     .time_format = settings->text[JT_SET_TIME_FORMAT],
                                     .reader = reader,
                                     .is_log = reader->reads_parts };
    struct jt_import_counts counts = { 0 };
    int result = jt_import_input(input, &how, &counts, err);
    progress->set_aside += (int)counts.set_aside;
    if (result < 0)
        return -1;
    g_autofree char *bytes = jt_format("%" PRId64, part.to),
                    *line = jt_format("%" PRId64, jt_input_line_number(input));
    return jt_db_do(db, jt_sql_advance_file, JT_PARAMS(digest, bytes, line, reader->name, last_digest), err);
}

/* Returns 1 if the file had changed. */
static int follow_file(struct follower *follower, struct jt_db *db, const char *path, struct jt_progress *progress,
                       struct jt_error *err)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return 0; /* just rotated away */
    g_autofree char *look = jt_format("%ju %jd %jd.%ld", (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                                      (intmax_t)status.st_ctime, status.st_ctim.tv_nsec);
    if (jt_text_equal(look, g_hash_table_lookup(follower->looked_at, path)))
        return 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? jt_fail_errno(err, "cannot read %s", path)
                        : import_new_lines(follower->settings, db, path, fd, progress, err);
    jt_close(fd);
    /* A file that is itself at fault is tried again when it changes; after the database's fault, at once. */
    if (result < 0 && fd >= 0 && err->errnum != EINVAL)
        return -1;
    if (result < 0) {
        jt_log_error(err);
        progress->troubled = true;
    }
    g_hash_table_insert(follower->looked_at, g_strdup(path), g_steal_pointer(&look));
    return 1;
}

/* Follows a directory's files; or a file, and those whose names start with its name, as rotated copies' do. It
 * reads one file at most, so that years of logs hold up neither the other sources nor deriving. Returns 1 if it
 * did. */
static int follow_path(struct follower *follower, struct jt_db *db, const char *path, struct jt_progress *progress,
                       struct jt_error *err)
{
    bool whole_directory = g_file_test(path, G_FILE_TEST_IS_DIR), found = whole_directory;
    g_autofree char *directory = whole_directory ? g_strdup(path) : g_path_get_dirname(path);
    g_autofree char *prefix = whole_directory ? g_strdup("") : g_path_get_basename(path);
    jt_auto(jt_strings) names = { 0 };
    int listed = jt_dir_list(AT_FDCWD, directory, false, &names);
    for (size_t i = 0; listed == 0 && i < names.count; i++) {
        if (!jt_text_after(names.items[i], prefix))
            continue;
        found = true;
        g_autofree char *file = jt_format("%s/%s", directory, names.items[i]);
        int changed = follow_file(follower, db, file, progress, err);
        if (changed)
            return changed;
    }
    if (listed < 0)
        jt_fail_errno(err, "cannot list %s", directory);
    else if (!found)
        jt_fail(err, ENOENT, "there is no file or directory %s to follow", path);
    else
        return 0;
    jt_hint(err, "Check the setting follow, and that this account may read there.");
    jt_complain(&follower->complaint, err);
    progress->troubled = true;
    return 0;
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct follower *follower = state;
    if (progress->reconnected)
        g_hash_table_remove_all(follower->looked_at);
    if (jt_monotonic_ms() < follower->next_look)
        return 0;
    jt_auto(jt_strings) paths = { 0 };
    jt_strings_split(&paths, follower->settings->text[JT_SET_FOLLOW], ",");
    bool more = false;
    for (size_t i = 0; i < paths.count; i++) {
        int changed = follow_path(follower, db, paths.items[i], progress, err);
        if (changed < 0)
            return -1;
        more |= changed;
    }
    follower->next_look = more ? 0 : jt_monotonic_ms() + LOOK_AGAIN;
    progress->more |= more;
    return 0;
}

static int open_follower(void *state, const struct jt_settings *settings, bool once, struct jt_error *err)
{
    (void)once;
    *(struct follower *)state =
        (struct follower){ settings, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) };
    return jt_read_options_check(settings->text[JT_SET_DELIMITER], settings->text[JT_SET_TIME_FORMAT], err);
}

static void close_follower(void *state)
{
    g_hash_table_destroy(((struct follower *)state)->looked_at);
}

const struct jt_source jt_follow_source = { JT_SET_FOLLOW, sizeof(struct follower), open_follower, step,
                                            close_follower };
