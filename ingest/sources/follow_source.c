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
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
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

/* What is new in a file. */
struct stretch {
    char *digest; /* of the first line */
    int64_t from, to, line;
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

static int find_stretch(struct jt_db *db, int fd, int64_t size, struct stretch *stretch, struct jt_error *err)
{
    char first[FIRST_BYTES];
    ssize_t got = pread(fd, first, sizeof first, 0);
    size_t length = got > 0 ? (size_t)got : 0;
    bool packed = length > 2 && memcmp(first, "\x1f\x8b", 2) == 0;
    const char *newline = packed ? NULL : memchr(first, '\n', length);
    *stretch = (struct stretch){ .to = packed ? size : end_of_lines(fd, size), .line = 1 };
    stretch->digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)first,
                                                  newline ? (size_t)(newline - first) : length);
    json_t *rows =
        jt_db_rows(db, "SELECT to_json(followed) FROM followed WHERE digest = $1", JT_PARAMS(stretch->digest), err);
    if (!rows)
        return -1;
    int64_t done = json_integer_value(json_object_get(json_array_get(rows, 0), "bytes"));
    if (done && (packed ? done == size : done <= stretch->to)) {
        stretch->from = done;
        stretch->line = json_integer_value(json_object_get(json_array_get(rows, 0), "next_line"));
    }
    json_decref(rows);
    return 0;
}

static int read_stretch(struct follower *follower, struct jt_db *db, const char *path, int fd,
                        struct stretch *stretch, struct jt_progress *progress, struct jt_error *err)
{
    struct jt_import_options how = { .db = db,
                                     .zone = jt_site_zone(db, err),
                                     .cluster = follower->settings->text[JT_SET_CLUSTER] };
    struct jt_import_counts counts = { 0 };
    if (!how.zone)
        return -1;
    int result = jt_import_input(jt_input_open_part(dup(fd), path, stretch->from, stretch->to, stretch->line, err),
                                 &how, &counts, err);
    g_time_zone_unref(how.zone);
    progress->set_aside += (int)counts.set_aside;
    if (result < 0)
        return -1;
    char bytes[24], line[24];
    snprintf(bytes, sizeof bytes, "%" PRId64, stretch->to);
    snprintf(line, sizeof line, "%" PRId64, counts.next_line);
    return jt_db_do(db, jt_sql_advance_file, JT_PARAMS(stretch->digest, bytes, line), err);
}

/* Returns 1 if the file had changed. */
static int follow_file(struct follower *follower, struct jt_db *db, const char *path, struct jt_progress *progress,
                       struct jt_error *err)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return 0; /* just rotated away */
    char *look = g_strdup_printf("%ju %jd %jd.%ld", (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                                 (intmax_t)status.st_ctime, status.st_ctim.tv_nsec);
    if (jt_text_equal(look, g_hash_table_lookup(follower->looked_at, path))) {
        g_free(look);
        return 0;
    }
    struct stretch stretch = { 0 };
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 || fstat(fd, &status) < 0 ? jt_fail_errno(err, "cannot read %s", path)
                                                  : find_stretch(db, fd, status.st_size, &stretch, err);
    if (result == 0 && stretch.from < stretch.to)
        result = read_stretch(follower, db, path, fd, &stretch, progress, err);
    /* A file that is itself at fault is tried again when it changes; after the database's fault, at once. */
    bool own_fault = result < 0 && (fd < 0 || err->errnum == EINVAL);
    if (own_fault) {
        jt_log_error(err);
        progress->troubled = true;
        result = 0;
    }
    if (result == 0)
        g_hash_table_insert(follower->looked_at, g_strdup(path), g_steal_pointer(&look));
    g_free(look);
    g_free(stretch.digest);
    jt_close(fd);
    return result < 0 ? -1 : 1;
}

/* A directory's files; or a file, and those whose names start with its name, as rotated copies' do. */
static int list_files(const char *path, struct jt_strings *files, struct jt_error *err)
{
    bool whole_directory = g_file_test(path, G_FILE_TEST_IS_DIR);
    char *directory = whole_directory ? g_strdup(path) : g_path_get_dirname(path),
         *name = g_path_get_basename(path);
    struct jt_strings names = { 0 };
    int result =
        jt_dir_list(AT_FDCWD, directory, false, &names) < 0 ? jt_fail_errno(err, "cannot list %s", directory) : 0;
    for (size_t i = 0; i < names.count; i++)
        if (whole_directory || jt_text_after(names.items[i], name))
            jt_strings_push(files, jt_format("%s/%s", directory, names.items[i]));
    if (result == 0 && !whole_directory && !files->count)
        result = jt_fail(err, ENOENT, "there is no file or directory %s to follow", path);
    jt_strings_free(&names);
    g_free(directory);
    g_free(name);
    return result;
}

static int follow_path(struct follower *follower, struct jt_db *db, const char *path, struct jt_progress *progress,
                       struct jt_error *err)
{
    struct jt_strings files = { 0 };
    int changed = 0;
    if (list_files(path, &files, err) < 0) {
        jt_hint(err, "Check the setting follow, and that this account may read there.");
        jt_complain(&follower->complaint, err);
        progress->troubled = true;
    }
    /* One file a turn, so that years of logs hold up neither the other sources nor the settling. */
    for (size_t i = 0; !changed && i < files.count; i++)
        changed = follow_file(follower, db, files.items[i], progress, err);
    jt_strings_free(&files);
    progress->more |= changed != 0;
    return changed < 0 ? -1 : 0;
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct follower *follower = state;
    struct jt_strings paths = { 0 };
    struct jt_progress own = { 0 };
    int result = 0;
    if (jt_monotonic_ms() < follower->next_look)
        return 0;
    jt_strings_split(&paths, follower->settings->text[JT_SET_FOLLOW], ",");
    for (size_t i = 0; result == 0 && i < paths.count; i++)
        result = follow_path(follower, db, paths.items[i], &own, err);
    jt_strings_free(&paths);
    follower->next_look = own.more ? 0 : jt_monotonic_ms() + LOOK_AGAIN;
    *progress = (struct jt_progress){ progress->more || own.more, progress->set_aside + own.set_aside,
                                      progress->troubled || own.troubled };
    return result;
}

static void *open_follower(const struct jt_settings *settings, bool once, struct jt_error *err)
{
    (void)once, (void)err;
    struct follower *follower = jt_alloc(1, sizeof *follower);
    follower->settings = settings;
    follower->looked_at = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return follower;
}

static void close_follower(void *state)
{
    g_hash_table_destroy(((struct follower *)state)->looked_at);
    free(state);
}

const struct jt_source jt_follow_source = { JT_SET_FOLLOW, open_follower, step, close_follower };
