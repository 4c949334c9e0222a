/* Follows Slurm's records, running jobs included: one sacct call per interval, however many ingest processes
 * there are, over a window that starts at a watermark kept in the database. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ingest/sources/sacct_call.h"
#include "ingest/sources/source.h"
#include "ingest/store/batch.h"
#include "lib/program/slurm_conf.h"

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
    bool without_steps; /* for one call: they must not hold up the charges */
    struct jt_sacct_call *call;
    struct jt_complaint complaint;
};

/* Each cluster has a watermark of its own. Where its name is not known, the program stands for it. */
static char *source_name(const struct jt_settings *settings)
{
    const char *program = settings->text[JT_SET_SACCT];
    g_autofree char *cluster = jt_strdup(settings->text[JT_SET_CLUSTER]);
    if (!cluster && strcmp(basename(program), "sacct") == 0)
        cluster = jt_slurm_cluster_name();
    g_autofree char *known_as = jt_text_utf8(cluster ? cluster : program);
    return jt_format("sacct:%s", known_as);
}

static void *open_follower(const struct jt_settings *settings, bool once, struct jt_error *err)
{
    int64_t day;
    if (jt_typed_date("sacct_since", settings->text[JT_SET_SACCT_SINCE], &day, err) < 0)
        return NULL;
    struct follower *follower = jt_alloc(1, sizeof *follower);
    *follower = (struct follower){ .settings = settings,
                                   .name = source_name(settings),
                                   .once = once,
                                   .rewind_to = jt_known(day) ? jt_max(day, 0) * JT_DAY : JT_UNKNOWN,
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
    bool too_much = problem->errnum == ETIMEDOUT || problem->errnum == EFBIG;
    bool can_ask_for_less = too_much && !follower->without_steps;
    if (too_much) {
        follower->without_steps = follower->window == NARROWEST_WINDOW;
        follower->window = jt_max(follower->window / 4, NARROWEST_WINDOW);
    }
    jt_hint(problem, "Check that \"%s --allusers\" works for this account. The next good call catches up.",
            follower->settings->text[JT_SET_SACCT]);
    jt_complain(&follower->complaint, problem);
    progress->troubled = true;
    follower->finished = follower->once && !can_ask_for_less;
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
    json_auto_t *rows = jt_db_rows(
        db, jt_sql_claim_source,
        JT_PARAMS(follower->name, pause, jt_time_format(jt_min(follower->rewind_to, now - FIRST_LOOK_BACK)).text,
                  jt_known(follower->rewind_to) ? "true" : "false"),
        err);
    if (!rows)
        return -1;
    const char *watermark = json_string_value(json_array_get(rows, 0));
    follower->next_try = jt_monotonic_ms() + (watermark ? interval : jt_min(interval / 10, JT_SECOND));
    if (!watermark)
        return 0;
    struct jt_error problem;
    int64_t from = jt_min(jt_or(jt_time_parse(watermark), 0), now - JT_MINUTE);
    follower->rewind_to = JT_UNKNOWN;
    follower->to_present = now - from <= follower->window;
    follower->window_end = follower->to_present ? now : from + follower->window;
    /* The call reaches a little further, for jobs of this very second and a controller whose clock is ahead. */
    follower->call =
        jt_sacct_call_start(settings, from, follower->window_end + JT_MINUTE, !follower->without_steps, &problem);
    if (!follower->call)
        give_up(follower, &problem, progress);
    return 0;
}

/* The last job row, while its steps are read. It is blank if that row was no run. */
struct held_run {
    struct jt_sched_record record;
    struct jt_sacct_steps steps;
};

static void pass_on(struct held_run *run, struct jt_batch *batch)
{
    if (run->record.raw_id) {
        jt_sacct_steps_finish(&run->steps, &run->record);
        jt_batch_add_sched_record(batch, &run->record);
    }
    jt_fields_free(jt_sched_record_fields, &run->record);
}

static int take_row(struct held_run *run, const char *const fields[], struct jt_batch *batch, struct jt_error *err)
{
    if (strchr(fields[JT_SACCT_RAW_ID], '.')) {
        if (run->record.raw_id && jt_sacct_step_is_of(fields[JT_SACCT_RAW_ID], run->record.raw_id))
            jt_sacct_steps_add(&run->steps, &run->record, fields);
        return 0;
    }
    pass_on(run, batch);
    run->steps = jt_sacct_steps_start(fields);
    int outcome = jt_sacct_call_record(&run->record, fields, err);
    if (outcome != JT_RAN)
        jt_fields_free(jt_sched_record_fields, &run->record);
    return outcome == JT_UNUSABLE ? jt_wrap(err, "job %.40s", fields[JT_SACCT_JOB_ID]) : 0;
}

/* Returns false at the end of the rows. */
static bool add_row(struct jt_sacct_call *call, struct held_run *run, struct jt_batch *batch)
{
    jt_auto(jt_buffer) raw = { 0 };
    struct jt_error problem;
    const char *fields[JT_SACCT_ANY_COUNT] = { 0 };
    int found = jt_sacct_call_next(call, &raw, fields);
    if (found < 0)
        jt_fail(&problem, EINVAL, "the row does not have the fields that were asked for");
    if (!found)
        pass_on(run, batch);
    else if (found < 0 || take_row(run, fields, batch, &problem) < 0)
        jt_batch_set_aside(batch, raw.data, raw.size, &(struct jt_channel){ .place = "sacct" }, problem.text);
    return found;
}

static int store_rows(struct follower *follower, struct jt_db *db, struct jt_progress *progress,
                      struct jt_error *err)
{
    struct held_run run = { jt_blank_record() };
    jt_sacct_call_rewind(follower->call);
    for (bool more = true; more;) {
        struct jt_batch batch = { 0 };
        while (more && !jt_batch_is_full(&batch))
            more = add_row(follower->call, &run, &batch);
        int set_aside = jt_batch_store(&batch, db, err);
        jt_batch_free(&batch);
        if (set_aside < 0) {
            jt_fields_free(jt_sched_record_fields, &run.record);
            return -1;
        }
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
        if (follower->without_steps)
            jt_log("sacct's steps before %s were too many to read, so some jobs lack their CPU and memory use",
                   jt_time_format(follower->window_end).text);
        follower->without_steps = false;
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
