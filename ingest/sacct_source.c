/* Follows Slurm's records, running jobs included: one sacct call per interval, however many ingest processes
 * there are, over a window that starts at a watermark kept in the database. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/slurm_conf.h"
#include "common/times.h"
#include "ingest/batch.h"
#include "ingest/sacct_call.h"
#include "ingest/sacct_row.h"
#include "ingest/source.h"

extern const char jt_sql_claim_source[], jt_sql_advance_source[];

#define WIDEST_WINDOW JT_DAY
#define NARROWEST_WINDOW (30 * JT_MINUTE) /* wider than what advance_source.sql asks for again */
#define FIRST_LOOK_BACK (23 * JT_HOUR)    /* so that the first call reaches the present */

struct follower {
    const struct jt_settings *settings;
    char *name;
    bool once, finished;
    int64_t next_try, window, window_end;
    int64_t rewind_to; /* until the first call */
    bool to_present;
    struct jt_sacct_call *call;
    struct jt_complaint complaint;
};

/* Each cluster has a watermark of its own. Where its name is not known, the program stands for it. */
static char *source_name(const struct jt_settings *settings)
{
    const char *program = settings->text[JT_SET_SACCT];
    char *cluster = jt_strdup(settings->text[JT_SET_CLUSTER]);
    if (!cluster && strcmp(basename(program), "sacct") == 0)
        cluster = jt_slurm_cluster_name();
    char *known_as = jt_text_utf8(cluster ? cluster : program), *name = jt_format("sacct:%s", known_as);
    free(known_as);
    free(cluster);
    return name;
}

static void *open_follower(const struct jt_settings *settings, bool once, struct jt_error *err)
{
    const char *since = settings->text[JT_SET_SACCT_SINCE];
    int64_t day = 0;
    const char *rest = since ? jt_date_parse(since, &day) : "";
    if (!rest || *rest || day < 0) {
        jt_fail(err, EINVAL, "sacct_since = \"%s\" is not a date", since);
        jt_hint(err, "Write it as YYYY-MM-DD, such as 2026-03-01.");
        return NULL;
    }
    struct follower *follower = jt_alloc(1, sizeof *follower);
    *follower = (struct follower){ .settings = settings,
                                   .name = source_name(settings),
                                   .once = once,
                                   .rewind_to = since ? day * JT_DAY : JT_UNKNOWN,
                                   .window = WIDEST_WINDOW };
    return follower;
}

static void end_call(struct follower *follower)
{
    jt_sacct_call_free(follower->call);
    follower->call = NULL;
}

static void give_up(struct follower *follower, struct jt_error *problem, struct jt_progress *progress)
{
    if (problem->errnum == ETIMEDOUT || problem->errnum == EFBIG)
        follower->window = jt_max(follower->window / 4, NARROWEST_WINDOW);
    jt_hint(problem, "Check that \"%s --allusers\" works for this account. The next good call catches up.",
            follower->settings->text[JT_SET_SACCT]);
    jt_complain(&follower->complaint, problem);
    progress->troubled = true;
    follower->finished = follower->once;
    end_call(follower);
}

static int start_if_due(struct follower *follower, struct jt_db *db, struct jt_progress *progress,
                        struct jt_error *err)
{
    const struct jt_settings *settings = follower->settings;
    if (follower->finished || (!follower->once && jt_monotonic_ms() < follower->next_try))
        return 0;
    char pause[24];
    int64_t now = jt_now_ms(), interval = settings->number[JT_SET_SACCT_INTERVAL];
    snprintf(pause, sizeof pause, "%" PRId64, follower->once ? 0 : interval);
    json_t *rows = jt_db_rows(db, jt_sql_claim_source,
                              JT_PARAMS(follower->name, pause,
                                        jt_time_format(jt_min(follower->rewind_to, now - FIRST_LOOK_BACK)).text,
                                        jt_known(follower->rewind_to) ? "true" : "false"),
                              err);
    if (!rows)
        return -1;
    const char *watermark = json_string_value(json_array_get(rows, 0));
    follower->next_try = jt_monotonic_ms() + (watermark ? interval : jt_min(interval / 10, JT_SECOND));
    if (watermark) {
        struct jt_error problem;
        follower->rewind_to = JT_UNKNOWN;
        int64_t from = jt_min(jt_or(jt_time_parse(watermark), 0), now - JT_MINUTE);
        follower->to_present = now - from <= follower->window;
        follower->window_end = follower->to_present ? now : from + follower->window;
        /* A little past the present, for jobs of this very second and a controller whose clock is ahead. */
        follower->call = jt_sacct_call_start(settings->text[JT_SET_SACCT], settings->text[JT_SET_CLUSTER], from,
                                             follower->window_end + JT_MINUTE, &problem);
        if (!follower->call)
            give_up(follower, &problem, progress);
    }
    json_decref(rows);
    return 0;
}

/* Returns false at the end of the rows. */
static bool add_row(struct jt_sacct_call *call, struct jt_batch *batch)
{
    struct jt_buffer raw = { 0 };
    struct jt_statement statement;
    struct jt_error problem;
    const char *fields[JT_SACCT_FIELD_COUNT];
    jt_fields_init(jt_statement_fields, &statement);
    int found = jt_sacct_call_next(call, &raw, fields), runs = found;
    if (found < 0)
        jt_fail(&problem, EINVAL, "the row does not have the %d fields that were asked for", JT_SACCT_FIELD_COUNT);
    else if (found && (runs = jt_sacct_row_read(&statement, fields, &problem)) < 0)
        jt_wrap(&problem, "job %.40s", fields[JT_SACCT_JOB_ID]);
    if (runs > 0)
        jt_batch_add_statement(batch, &statement);
    else if (runs < 0)
        jt_batch_set_aside(batch, raw.data, raw.size, &(struct jt_channel){ .place = "sacct" }, problem.text);
    jt_fields_free(jt_statement_fields, &statement);
    jt_buffer_free(&raw);
    return found;
}

static int store_rows(struct follower *follower, struct jt_db *db, struct jt_progress *progress,
                      struct jt_error *err)
{
    jt_sacct_call_rewind(follower->call);
    for (bool more = true; more;) {
        struct jt_batch batch = { 0 };
        while (!jt_batch_is_full(&batch) && (more = add_row(follower->call, &batch)))
            ;
        int set_aside = jt_batch_store(&batch, db, err);
        jt_batch_free(&batch);
        if (set_aside < 0)
            return -1;
        progress->set_aside += set_aside;
    }
    return jt_db_do(db, jt_sql_advance_source,
                    JT_PARAMS(follower->name, jt_time_format(follower->window_end).text,
                              follower->to_present ? "true" : "false"),
                    err);
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct follower *follower = state;
    struct jt_error problem;
    if (!follower->call && start_if_due(follower, db, progress, err) < 0)
        return -1;
    int ended = follower->call ? jt_sacct_call_poll(follower->call, &problem) : 0;
    if (ended < 0) {
        give_up(follower, &problem, progress);
    } else if (ended) {
        if (store_rows(follower, db, progress, err) < 0)
            return -1;
        jt_complaint_over(&follower->complaint, "sacct works again");
        follower->window = jt_min(follower->window * 2, WIDEST_WINDOW);
        follower->finished = follower->once && follower->to_present;
        end_call(follower);
    } else if (follower->once && !follower->finished) {
        jt_sleep_ms(20);
    }
    progress->more |= follower->once && !follower->finished;
    return 0;
}

static void close_follower(void *state)
{
    struct follower *follower = state;
    end_call(follower);
    free(follower->name);
    free(follower);
}

const struct jt_source jt_sacct_source = { JT_SET_SACCT, open_follower, step, close_follower };
