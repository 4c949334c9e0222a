#include "reports/documents/job_unstarted.h"

#include "lib/base/buffer.h"
#include "lib/base/cleanup.h"
#include "lib/base/json.h"
#include "lib/base/number.h"
#include "reports/documents/job_json.h"

enum { NAMED_MAX = 5 };

static void add_note(json_t *json, json_t *note)
{
    json_array_append_new(json_object_get(json, "notes"), note);
}

/* The document has the keys of any job's. It is known to have held and cost nothing. */
static json_t *never_started(const struct jt_job_records *job, const struct jt_strings *sections)
{
    struct jt_run last = *job->unstarted[0];
    for (size_t i = 1; i < job->unstarted_count; i++)
        if (job->unstarted[i]->record.ended_at >= last.record.ended_at)
            last = *job->unstarted[i];
    if (job->unstarted_count > 1 && last.record.parent_id)
        last.record.job_id = last.record.parent_id;
    last.record.elapsed_ms = last.charge.core_us = last.charge.charged_us = 0;
    last.record.nodes = last.record.cpus = last.record.gpus = last.record.memory_bytes = JT_UNKNOWN;
    const struct jt_run *only = &last;
    json_t *json = jt_job_to_json(&only, 1, sections);
    json_object_set_new(json_object_get(json, "charge"), "weight", json_null());
    json_object_update_new(json, json_pack("{s{ss ss ss} s[]}", "verdict", "grade", "unknown", "text",
                                           "The job never started.", "advice",
                                           "Nothing to suggest from what is known.", "notes"));
    return json;
}

static bool is_one_task(const struct jt_job_records *job)
{
    const struct jt_run *end = job->unstarted[0];
    for (size_t i = 0; i < job->run_count; i++)
        if (job->runs[i]->job_since != end->job_since ||
            !jt_text_equal(job->runs[i]->record.raw_id, end->record.raw_id))
            return false;
    return job->unstarted_count == 1;
}

static void end_while_requeued(json_t *json, const struct jt_sched_record *end)
{
    json_object_update_new(json, json_pack("{ss? so so so}", "state", end->state, "end",
                                           jt_json_time(end->ended_at), "exit_code", jt_json_count(end->exit_code),
                                           "exit_signal", jt_json_count(end->exit_signal)));
    add_note(json, json_string("The job was requeued, and ended before it started again."));
}

static void note_tasks(json_t *json, const struct jt_job_records *job)
{
    jt_auto(jt_buffer) names = { 0 };
    for (size_t i = 0; i < job->unstarted_count && i < NAMED_MAX; i++) {
        const struct jt_sched_record *record = &job->unstarted[i]->record;
        jt_buffer_printf(&names, "%s%s (%s)", i ? ", " : "", record->job_id, record->state);
    }
    if (job->unstarted_count > NAMED_MAX)
        jt_buffer_printf(&names, " and %zu more", job->unstarted_count - NAMED_MAX);
    add_note(json, json_sprintf("These ended while they were pending: %s.", names.data));
}

json_t *jt_job_records_to_json(const struct jt_job_records *job, const struct jt_strings *sections)
{
    json_t *json =
        job->run_count ? jt_job_to_json(job->runs, job->run_count, sections) : never_started(job, sections);
    if (!job->unstarted_count)
        return json;
    if (!is_one_task(job))
        note_tasks(json, job);
    else if (job->run_count)
        end_while_requeued(json, &job->unstarted[0]->record);
    return json;
}
