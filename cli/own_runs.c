#include "cli/own_runs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/db/open.h"
#include "common/db/site.h"
#include "common/file.h"
#include "common/identity.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/spool.h"
#include "ingest/settle.h"
#include "ingest/spool_source.h"

static int make_in_home(const char *home, const char *name, struct jt_error *err)
{
    char *path = jt_format("%s/%s", home, name);
    int fd = jt_dir_make(home, 0700, err);
    jt_close(fd);
    if (fd >= 0)
        fd = jt_dir_make(path, 0700, err);
    free(path);
    return fd;
}

/* Making the folder is what claims a number, also over NFS. The counter only says where to start looking, and
 * keeps numbers from coming back after old folders are removed. */
static char *claim_number(int runs)
{
    for (int64_t number = jt_min(jt_or(jt_file_number(runs, ".last"), 0), INT64_MAX / 2) + 1;; number++) {
        char *id = jt_format("%" PRId64, number);
        struct jt_error only_a_hint;
        if (mkdirat(runs, id, 0700) == 0) {
            jt_file_replace(runs, ".last", id, strlen(id), false, &only_a_hint);
            return id;
        }
        free(id);
        if (errno != EEXIST)
            return NULL;
    }
}

int jt_own_run_open(struct jt_own_run *run, const struct jt_settings *settings, const char *id, uint64_t token,
                    struct jt_error *err)
{
    *run = (struct jt_own_run){ .home = jt_home(settings, err), .id = jt_strdup(id) };
    int runs = run->home ? make_in_home(run->home, "runs", err) : -1, result = runs < 0 ? -1 : 0;
    if (runs >= 0 && (id ? mkdirat(runs, id, 0700) < 0 && errno != EEXIST : !(run->id = claim_number(runs))))
        result = jt_fail_errno(err, "cannot write in %s/runs", run->home);
    jt_close(runs);
    if (!run->id)
        run->id = jt_strdup("0");
    if (result == 0) {
        run->folder = jt_format("%s/runs/%s", run->home, run->id);
        run->path = jt_format("%s/%s-%016" PRIx64 JT_SPOOL_SUFFIX, run->folder, settings->text[JT_SET_HOST], token);
    }
    return result;
}

int jt_own_run_add(struct jt_own_run *run, const struct jt_buffer *records, struct jt_error *err)
{
    jt_buffer_add(&run->records, records->data, records->size);
    if (!run->path)
        return 0;
    int fd = open(run->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), result = 0;
    if (fd < 0 || jt_file_write_fd(fd, records->data, records->size) < 0) {
        result = jt_fail_errno(err, "cannot write %s", run->path);
        free(run->path);
        run->path = NULL;
    }
    jt_close(fd);
    return result;
}

int jt_own_run_spool(const struct jt_own_run *run, struct jt_error *err)
{
    int spool = make_in_home(run->home, "spool", err);
    int result = spool < 0 || jt_spool_add(spool, &run->records, err) < 0 ? jt_wrap(err, "%s/spool", run->home) : 0;
    jt_close(spool);
    return result;
}

void jt_own_run_close(struct jt_own_run *run)
{
    free(run->id);
    free(run->folder);
    free(run->path);
    jt_buffer_free(&run->records);
}

void jt_own_runs_derive(struct jt_runs *runs, const struct jt_buffer *records, const struct jt_settings *settings,
                        struct jt_db *db)
{
    struct jt_rate_book rates;
    struct jt_observations observations = { 0 };
    struct jt_error err;
    char *owner = jt_user_name(geteuid());
    jt_rate_book_init(&rates);
    if (db && jt_site_read_rates(db, &rates, &err) < 0)
        jt_log("%s; using the built-in rates", err.text);
    if (jt_observations_add_all(&observations, records->data, records->size, &err) < 0)
        jt_log("part of the job's files is left out: %s", err.text);
    jt_derive_runs(runs, &(struct jt_statements){ 0 }, &observations, owner,
                   &(struct jt_policy){ &rates, settings->number[JT_SET_FINDINGS_AFTER] });
    jt_observations_free(&observations);
    jt_rate_book_free(&rates);
    free(owner);
}

/* The descriptor of a folder in the home, and its spool files; -1 if it is not there. */
static int list_in_home(const struct jt_settings *settings, const char *folder, const char *id,
                        struct jt_strings *names)
{
    if (!settings->text[JT_SET_HOME])
        return -1;
    char *path = jt_format("%s/%s/%s", settings->text[JT_SET_HOME], folder, id);
    int fd = jt_dir_open(AT_FDCWD, path);
    struct jt_error absent;
    jt_spool_list(fd, names, &absent);
    free(path);
    return fd;
}

void jt_own_runs_read(const struct jt_settings *settings, const char *id, struct jt_buffer *records)
{
    struct jt_strings names = { 0 };
    int folder = list_in_home(settings, "runs", id, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct jt_error err;
        uid_t owner;
        if (jt_spool_read(folder, names.items[i], records, &owner, &err) < 0)
            jt_log("part of job %s is left out: %s", id, err.text);
    }
    jt_strings_free(&names);
    jt_close(folder);
}

int jt_own_runs_store(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err)
{
    struct jt_strings names = { 0 };
    jt_close(list_in_home(settings, "spool", "", &names));
    bool any = names.count;
    jt_strings_free(&names);
    if (!any)
        return 0;
    char *spool = jt_format("%s/spool", settings->text[JT_SET_HOME]), *owner = jt_user_name(geteuid());
    struct jt_complaint complaint = { 0 };
    int result = 0;
    for (struct jt_progress progress = { .more = true }; result == 0 && progress.more;) {
        progress.more = false;
        result = jt_spool_take(spool, db, &complaint, &progress, err);
    }
    if (result == 0)
        result = jt_settle_all(db, settings, owner, err);
    free(owner);
    free(spool);
    return result;
}
