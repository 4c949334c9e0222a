#include "cli/own_runs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "ingest/compact/compact.h"
#include "ingest/derive/deriver.h"
#include "ingest/sources/spool_source.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/db/site.h"
#include "record/spool.h"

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
    struct jt_policy policy;
    jt_policy_init(&policy, &rates, settings);
    jt_derive_runs(runs, &(struct jt_sched_records){ 0 }, &observations, owner, &policy);
    jt_observations_free(&observations);
    jt_rate_book_free(&rates);
    free(owner);
}

/* The descriptor of a directory in the home, and its spool files; -1 if it is not there. */
static int list_in_home(const struct jt_settings *settings, const char *directory, const char *id,
                        struct jt_strings *names)
{
    if (!settings->text[JT_SET_HOME])
        return -1;
    char *path = jt_format("%s/%s/%s", settings->text[JT_SET_HOME], directory, id);
    int fd = jt_dir_open(AT_FDCWD, path);
    struct jt_error absent;
    jt_spool_list(fd, names, &absent);
    free(path);
    return fd;
}

void jt_own_runs_read(const struct jt_settings *settings, const char *id, struct jt_buffer *records)
{
    struct jt_strings names = { 0 };
    int directory = list_in_home(settings, "runs", id, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct jt_error err;
        uid_t owner;
        if (jt_spool_read(directory, names.items[i], records, &owner, &err) < 0)
            jt_log("part of job %s is left out: %s", id, err.text);
    }
    jt_strings_free(&names);
    jt_close(directory);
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
        result = jt_derive_all(db, settings, owner, err);
    if (result == 0 && !settings->text[JT_SET_DATABASE]) /* no service looks after the private database */
        jt_compact_due(db, settings);
    free(owner);
    free(spool);
    return result;
}
