#include "cli/own_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "model/segment/sample_cache.h"
#include "record/spool.h"

#define MARKER_SUFFIX ".open"
#define RECENT_SUFFIX ".recent" JT_SPOOL_SUFFIX
/* A wrapper writes every few seconds. This leaves room for a file server's hiccup, and for its clock. */
#define SILENT_TOO_LONG (2 * JT_MINUTE)
enum { TOKEN_DIGITS = 16, MARKER_BYTES = JT_NAME_MAX + 80 };

struct jt_own_file {
    const struct jt_settings *settings;
    char *id;
    char *path;   /* NULL once writing has failed */
    char *recent; /* a name in the same directory */
    char *marker; /* NULL if the home cannot be used */
    int marker_fd;
    struct jt_buffer records; /* all so far */
};

static struct jt_own_file *new_file(const struct jt_settings *settings, const char *id)
{
    struct jt_own_file *file = jt_alloc(1, sizeof *file);
    *file = (struct jt_own_file){ .settings = settings, .id = jt_strdup(id), .marker_fd = -1 };
    return file;
}

/* stem is HOST-TOKEN. */
static void name_files(struct jt_own_file *file, const char *stem)
{
    const char *home = file->settings->text[JT_SET_HOME];
    file->path = jt_format("%s/runs/%s/%s" JT_SPOOL_SUFFIX, home, file->id, stem);
    file->recent = jt_format("%s" RECENT_SUFFIX, stem);
    file->marker = jt_format("%s/spool/%s" MARKER_SUFFIX, home, stem);
}

int jt_own_directory(const struct jt_settings *settings, const char *id)
{
    const char *home = settings->text[JT_SET_HOME];
    g_autofree char *path = home ? jt_format("%s/runs/%s", home, id) : NULL;
    return path ? jt_dir_open(AT_FDCWD, path) : -1;
}

/* Processes see each other's locks on a file if they reach it through one kernel and one mount of its file system,
 * whatever their containers are called. This names the two, or gives NULL. */
static char *lock_scope(int fd)
{
    char boot[40];
    struct stat status;
    if (jt_file_peek(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot) <= 0 || fstat(fd, &status) < 0)
        return NULL;
    return jt_format("%s %ju", g_strchomp(boot), (uintmax_t)status.st_dev);
}

/* Returns the directory's descriptor, or -1. */
static int make_in_home(const struct jt_settings *settings, const char *name, struct jt_error *err)
{
    const char *home = jt_home(settings, err);
    int fd = home ? jt_dir_make(home, 0700, err) : -1;
    if (fd < 0)
        return -1;
    close(fd);
    g_autofree char *path = jt_format("%s/%s", home, name);
    return jt_dir_make(path, 0700, err);
}

/* Making the directory is what claims a number, also over NFS. The counter only says where to start looking, and
 * keeps numbers from coming back after old directories are removed. */
static char *claim_number(int runs)
{
    int64_t last = jt_min(jt_or(jt_file_number(runs, ".last"), 0), INT64_MAX / 2);
    for (int64_t number = last + 1;; number++) {
        g_autofree char *id = jt_format("%" PRId64, number);
        struct jt_error ignored;
        if (mkdirat(runs, id, 0700) == 0) {
            jt_file_replace(runs, ".last", id, strlen(id), false, &ignored);
            return g_steal_pointer(&id);
        }
        if (errno != EEXIST)
            return NULL;
    }
}

static int make_run_directory(struct jt_own_file *file, struct jt_error *err)
{
    int runs = make_in_home(file->settings, "runs", err);
    if (runs < 0)
        return -1;
    if (!file->id)
        file->id = claim_number(runs);
    bool made = file->id && (mkdirat(runs, file->id, 0700) == 0 || errno == EEXIST);
    jt_close(runs);
    return made ? 0 : jt_fail_errno(err, "cannot write in %s/runs", file->settings->text[JT_SET_HOME]);
}

static void warn_not_kept(struct jt_error *err)
{
    jt_hint(err, "The command goes on, but its run may not be kept. Set JOBTALLY_HOME to a directory with room.");
    jt_log_error(err);
}

/* The marker stays empty until it is locked, so that nobody takes it for a dead wrapper's. */
static void write_marker(struct jt_own_file *file)
{
    file->marker_fd = open(file->marker, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    g_autofree char *scope = flock(file->marker_fd, LOCK_EX) == 0 ? lock_scope(file->marker_fd) : NULL;
    g_autofree char *text = jt_format("%s\n%s", file->id, scope ? scope : "");
    jt_file_write_fd(file->marker_fd, text, strlen(text));
}

struct jt_own_file *jt_own_file_open(const struct jt_settings *settings, const char *id, uint64_t token)
{
    struct jt_own_file *file = new_file(settings, id);
    struct jt_error err;
    if (make_run_directory(file, &err) < 0) {
        warn_not_kept(&err);
        if (!file->id)
            file->id = jt_strdup("0");
        return file;
    }
    g_autofree char *stem = jt_format("%s-%0*" PRIx64, settings->text[JT_SET_HOST], TOKEN_DIGITS, token);
    name_files(file, stem);
    jt_close(make_in_home(settings, "spool", &err));
    write_marker(file);
    return file;
}

void jt_own_file_add(struct jt_own_file *file, const struct jt_buffer *records)
{
    jt_buffer_add(&file->records, records->data, records->size);
    if (!file->path)
        return;
    int fd = open(file->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || jt_file_write_fd(fd, records->data, records->size) < 0) {
        struct jt_error err;
        jt_fail_errno(&err, "cannot write %s", file->path);
        warn_not_kept(&err);
        g_clear_pointer(&file->path, free);
    }
    jt_close(fd);
}

void jt_own_file_preview(struct jt_own_file *file, const struct jt_buffer *records)
{
    if (!file->path)
        return;
    struct jt_error ignored; /* the next addition reports it */
    int directory = jt_own_directory(file->settings, file->id);
    jt_file_replace(directory, file->recent, records->data, records->size, false, &ignored);
    jt_close(directory);
}

bool jt_own_file_spool(struct jt_own_file *file)
{
    struct jt_error err;
    if (!file->marker)
        return false;
    int directory = jt_own_directory(file->settings, file->id);
    unlinkat(directory, file->recent, 0);
    jt_close(directory);
    int spool = make_in_home(file->settings, "spool", &err);
    bool added = spool >= 0 && jt_spool_add(spool, &file->records, &err) == 0;
    jt_close(spool);
    if (!added) {
        jt_wrap(&err, "%s/spool", file->settings->text[JT_SET_HOME]);
        jt_log_error(&err);
        return false;
    }
    unlink(file->marker);
    return true;
}

bool jt_own_file_is_kept(const struct jt_own_file *file)
{
    return file->path;
}

const char *jt_own_file_id(const struct jt_own_file *file)
{
    return file->id;
}

const struct jt_buffer *jt_own_file_records(const struct jt_own_file *file)
{
    return &file->records;
}

void jt_own_file_close(struct jt_own_file *file)
{
    if (file->marker && !file->records.size)
        unlink(file->marker);
    jt_close(file->marker_fd);
    free(file->id);
    free(file->path);
    free(file->recent);
    free(file->marker);
    jt_buffer_free(&file->records);
    free(file);
}

static void end_and_spool(struct jt_own_file *file, int directory)
{
    g_autoptr(jt_sample_cache) cache = jt_sample_cache_new();
    jt_auto(jt_observations) seen = { 0 };
    jt_auto(jt_buffer) rest = { 0 };
    struct jt_error err;
    if (jt_file_read(AT_FDCWD, file->path, JT_SPOOL_FILE_MAX, &file->records, &err) < 0)
        return; /* the wrapper died before its first record */
    jt_file_read(directory, file->recent, JT_SPOOL_FILE_MAX, &rest, &err);
    /* A torn last record is skipped here, and set aside by ingest. So is what lies past the limits. */
    jt_sample_cache_add(cache, &seen, file->records.data, file->records.size, &err);
    jt_sample_cache_add(cache, &seen, rest.data, rest.size, &err);
    jt_observations_finish(&seen);
    for (size_t i = 0; i < seen.count; i++)
        jt_observation_write_end(&seen.items[i], &rest);
    jt_own_file_add(file, &rest);
    if (file->path)
        jt_own_file_spool(file);
}

static bool has_changed_lately(int directory, const char *path)
{
    struct stat status;
    return fstatat(directory, path, &status, 0) == 0 && status.st_mtime * JT_SECOND > jt_now_ms() - SILENT_TOO_LONG;
}

/* Where the wrapper's lock may not be visible, or the file system has no locks, only its silence tells. */
static bool has_lost_its_wrapper(const struct jt_own_file *file, int directory, const char *its_scope)
{
    bool locked = flock(file->marker_fd, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno == EWOULDBLOCK)
        return false;
    g_autofree char *scope = locked ? lock_scope(file->marker_fd) : NULL;
    if (scope && jt_text_equal(scope, its_scope))
        return true;
    return !has_changed_lately(directory, file->recent) && !has_changed_lately(AT_FDCWD, file->path) &&
           !has_changed_lately(AT_FDCWD, file->marker);
}

static void rescue(const struct jt_settings *settings, int spool, const char *marker)
{
    char text[MARKER_BYTES], *scope = text;
    jt_file_peek(spool, marker, text, sizeof text);
    const char *id = strsep(&scope, "\n");
    if (!jt_text_is_name(id))
        return;
    struct jt_own_file *file = new_file(settings, id);
    g_autofree char *stem = g_strndup(marker, strlen(marker) - strlen(MARKER_SUFFIX));
    int directory = jt_own_directory(settings, id);
    name_files(file, stem);
    file->marker_fd = openat(spool, marker, O_RDWR | O_CLOEXEC);
    if (file->marker_fd >= 0 && has_lost_its_wrapper(file, directory, scope))
        end_and_spool(file, directory);
    else
        g_clear_pointer(&file->marker, free); /* so that it stays */
    jt_close(directory);
    jt_own_file_close(file);
}

void jt_own_files_rescue(const struct jt_settings *settings, const char *host)
{
    if (!settings->text[JT_SET_HOME])
        return;
    g_autofree char *path = jt_format("%s/spool", settings->text[JT_SET_HOME]);
    int spool = jt_dir_open(AT_FDCWD, path);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(spool, ".", false, &names);
    g_autofree char *start = host ? jt_format("%s-", host) : jt_strdup("");
    for (size_t i = 0; i < names.count; i++)
        if (jt_text_after(names.items[i], start) && jt_text_ends_with(names.items[i], MARKER_SUFFIX))
            rescue(settings, spool, names.items[i]);
    jt_close(spool);
}
