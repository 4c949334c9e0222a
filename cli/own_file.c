#include "cli/own_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/findings/settings.h"
#include "model/run/derive.h"
#include "model/segment/sample_cache.h"
#include "record/spool.h"
#include "reports/documents/job_document.h"
#include "reports/questions/filter.h"

#define MARKER_SUFFIX ".open"
enum { TOKEN_DIGITS = 16 };

struct jt_own_file {
    const struct jt_settings *settings;
    char *id;
    char *path;   /* NULL once writing has failed */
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
    file->marker = jt_format("%s/spool/%s" MARKER_SUFFIX, home, stem);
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
    /* The marker stays empty until it is locked, so that nobody takes it for a dead wrapper's. */
    jt_close(make_in_home(settings, "spool", &err));
    file->marker_fd = open(file->marker, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file->marker_fd >= 0 && flock(file->marker_fd, LOCK_EX) == 0)
        jt_file_write_fd(file->marker_fd, file->id, strlen(file->id));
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

bool jt_own_file_spool(struct jt_own_file *file)
{
    struct jt_error err;
    if (!file->marker)
        return false;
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
    free(file->marker);
    jt_buffer_free(&file->records);
    free(file);
}

static void end_and_spool(struct jt_own_file *file)
{
    g_autoptr(jt_sample_cache) cache = jt_sample_cache_new();
    jt_auto(jt_observations) seen = { 0 };
    jt_auto(jt_buffer) end = { 0 };
    struct jt_error err;
    if (jt_file_read(AT_FDCWD, file->path, JT_SPOOL_FILE_MAX, &file->records, &err) < 0)
        return; /* the wrapper died before its first record */
    /* A torn last record is skipped here, and set aside by ingest. So is what lies past the limits. */
    jt_sample_cache_add(cache, &seen, file->records.data, file->records.size, &err);
    jt_observations_finish(&seen);
    for (size_t i = 0; i < seen.count; i++)
        jt_observation_write_end(&seen.items[i], &end);
    jt_own_file_add(file, &end);
    if (file->path)
        jt_own_file_spool(file);
}

static void rescue(const struct jt_settings *settings, int spool, const char *marker)
{
    char id[JT_NAME_MAX + 1];
    if (jt_file_peek(spool, marker, id, sizeof id) <= 0 || !jt_text_is_name(id))
        return;
    struct jt_own_file *file = new_file(settings, id);
    file->marker_fd = openat(spool, marker, O_RDWR | O_CLOEXEC);
    if (file->marker_fd >= 0 && flock(file->marker_fd, LOCK_EX | LOCK_NB) == 0) {
        g_autofree char *stem = g_strndup(marker, strlen(marker) - strlen(MARKER_SUFFIX));
        name_files(file, stem);
        end_and_spool(file);
    }
    jt_own_file_close(file);
}

void jt_own_files_rescue(const struct jt_settings *settings)
{
    if (!settings->text[JT_SET_HOME])
        return;
    g_autofree char *path = jt_format("%s/spool", settings->text[JT_SET_HOME]);
    int spool = jt_dir_open(AT_FDCWD, path);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(spool, ".", false, &names);
    for (size_t i = 0; i < names.count; i++) {
        /* Only this host's markers count, since another host's lock may not be visible here. */
        const char *rest = jt_text_after(names.items[i], settings->text[JT_SET_HOST]);
        if (rest && strlen(rest) == 1 + TOKEN_DIGITS + strlen(MARKER_SUFFIX) &&
            jt_text_ends_with(rest, MARKER_SUFFIX))
            rescue(settings, spool, names.items[i]);
    }
    jt_close(spool);
}

static void read_files(const struct jt_settings *settings, const char *id, struct jt_buffer *records)
{
    if (!settings->text[JT_SET_HOME])
        return;
    g_autofree char *path = jt_format("%s/runs/%s", settings->text[JT_SET_HOME], id);
    int directory = jt_dir_open(AT_FDCWD, path);
    jt_auto(jt_strings) names = { 0 };
    struct jt_error err;
    struct stat status;
    /* That is enough for the limit to be noticed. */
    size_t most = (size_t)jt_limits_of(true)->bytes + JT_RECORD_MAX;
    jt_spool_list(directory, &names, &err);
    for (size_t i = 0; i < names.count && records->size < most; i++)
        if (jt_spool_read_part(directory, names.items[i], 0, most - records->size, records, &status, &err) < 0)
            jt_log("part of job %s is left out: %s", id, err.text);
    jt_close(directory);
}

static int feed_records(void *context, struct jt_sample_cache *cache, struct jt_observations *list,
                        struct jt_error *err)
{
    const struct jt_buffer *records = context;
    if (jt_sample_cache_add(cache, list, records->data, records->size, err) == 0)
        return 0;
    if (err->errnum == E2BIG)
        return -1;
    jt_log("part of the job's files is left out: %s", err->text);
    return 0;
}

/* Derives the runs as ingest would. */
static void derive(const struct jt_settings *settings, const struct jt_rate_book *rates,
                   const struct jt_buffer *records, struct jt_runs *runs)
{
    jt_auto(jt_rate_book) built_in = { 0 };
    g_autoptr(jt_sample_cache) cache = jt_sample_cache_new();
    jt_auto(jt_observations) observations = { 0 };
    struct jt_policy policy;
    struct jt_error err;
    g_autofree char *owner = jt_user_name(geteuid());
    jt_sample_cache_fill(cache, &observations, feed_records, (void *)records, &err);
    jt_rate_book_init(&built_in);
    jt_policy_init(&policy, rates ? rates : &built_in, settings->number[JT_SET_FINDINGS_AFTER],
                   &settings->findings);
    jt_derive_runs(runs, &(struct jt_sched_records){ 0 }, &observations, owner, &policy);
}

json_t *jt_own_file_job(const struct jt_own_file *file, const struct jt_rate_book *rates)
{
    jt_auto(jt_runs) runs = { 0 };
    derive(file->settings, rates, &file->records, &runs);
    const struct jt_run *run = runs.items;
    return runs.count ? jt_job_document(&run, 1, &file->settings->findings) : NULL;
}

json_t *jt_own_job(const struct jt_settings *settings, const struct jt_rate_book *rates,
                   const struct jt_own_job_key *key, struct jt_buffer *records, struct jt_error *err)
{
    struct jt_job_id id;
    if (jt_job_id_parse(key->id, &id, err) < 0)
        return NULL;
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    int64_t at = key->at ? jt_moment_parse(key->at, zone, err) : JT_UNKNOWN;
    if (key->at && !jt_known(at))
        return NULL;

    g_autofree char *owner = jt_user_name(geteuid());
    bool our_cluster = !key->cluster || jt_text_equal(key->cluster, JT_LOCAL_CLUSTER);
    bool our_user = !key->user || jt_text_equal(key->user, owner);
    if (our_cluster && our_user)
        read_files(settings, id.text, records);
    jt_auto(jt_runs) runs = { 0 };
    if (records->size)
        derive(settings, rates, records, &runs);
    return jt_job_choose(&runs, &id, at, &settings->findings, NULL, err);
}
