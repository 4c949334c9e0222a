#include "accounting/write/correction.h"

#include <errno.h>

#include "ingest/store/batch.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/rows.h"
#include "model/run/sched_record.h"

static int check_times(struct jt_sched_record *changes, const json_t *run, struct jt_error *err)
{
    int64_t start = jt_row_time(run, "started_at"), end = jt_row_time(run, "ended_at");
    if (!jt_known(end) && (!jt_known(changes->ended_at) || !changes->state)) {
        jt_fail(err, EINVAL, "job %s has not ended", changes->job_id);
        return jt_hint(err,
                       "Correct it once it has. If its final record is lost, close it with --end and --state.");
    }
    if (jt_known(changes->ended_at) && (changes->ended_at < start || changes->ended_at > changes->started_at))
        return jt_fail(err, EINVAL, "the end must lie between the run's start, %s, and now",
                       jt_time_format(start).text);
    int64_t length = jt_or(changes->ended_at, end) - start;
    if (changes->elapsed_ms > length)
        return jt_fail(err, EINVAL, "the elapsed time cannot exceed the %s from start to end",
                       jt_format_duration(length).text);
    if (jt_known(changes->ended_at))
        changes->elapsed_ms = jt_or(changes->elapsed_ms, length);
    return 0;
}

int jt_correction_store(struct jt_db *db, const struct jt_run_name *name, struct jt_sched_record *changes,
                        struct jt_error *err)
{
    json_t *run = jt_named_run(db, name, JT_RUNS_OF_SCHEDULER, err);
    if (!run)
        return -1;
    changes->cluster = jt_strdup(jt_row_text(run, "cluster"));
    changes->raw_id = jt_strdup(jt_row_text(run, "raw_id"));
    changes->job_id = jt_strdup(jt_row_text(run, "job_id"));
    changes->source = jt_strdup(JT_SOURCE_CORRECTION);
    changes->event = jt_strdup(JT_CHANGE_CORRECTION);
    changes->started_at = jt_row_time(run, "now"); /* one clock puts all corrections in order */
    changes->corrected_start = jt_row_time(run, "started_at");
    changes->submitted_at = jt_row_time(run, "submitted_at");
    struct jt_batch batch = { 0 };
    int result = check_times(changes, run, err) < 0 ? -1 : jt_sched_record_check(changes, err);
    if (result == 0) {
        jt_batch_add_sched_record(&batch, changes);
        result = jt_batch_store(&batch, db, err) < 0 ? -1 : 0;
    }
    jt_batch_free(&batch);
    json_decref(run);
    return result;
}
