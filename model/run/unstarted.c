#include "model/run/unstarted.h"

#include <glib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "model/run/states.h"

/* PBS logs a deletion in local time, which may have been read in the wrong zone. */
#define ZONE_ERROR JT_DAY
/* A record without a submit time is taken to be of a job that was heard of this recently, and not of a reused id.
 */
#define SAME_JOB_WITHIN (30 * JT_DAY)

static int by_time_logged(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = jt_compare(a->start_stamp, b->start_stamp);
    if (!order) /* within one second, a job is queued before it is deleted */
        order = jt_text_equal(b->event, JT_NOTICE_QUEUE) - jt_text_equal(a->event, JT_NOTICE_QUEUE);
    if (!order)
        order = jt_compare(a->reader_version, b->reader_version);
    return order ? order : jt_fields_compare(jt_sched_record_fields, a, b);
}

/* A deletion says nothing of its job, so the record takes the rest from the last entry into a queue. */
static void add_deletions(struct jt_sched_records *ends, struct jt_sched_records *notices)
{
    JT_SORT(notices->items, notices->count, by_time_logged);
    const struct jt_sched_record *queued = NULL;
    bool begun = false;
    for (const struct jt_sched_record *notice = notices->items; notice < notices->items + notices->count;
         notice++) {
        if (jt_text_equal(notice->event, JT_NOTICE_QUEUE)) {
            queued = notice;
            begun = false;
        }
        begun |= jt_text_equal(notice->event, JT_NOTICE_ARRAY_BEGIN);
        if (begun || !jt_text_equal(notice->event, JT_NOTICE_DELETE))
            continue;
        struct jt_sched_record end = queued ? *queued : *notice;
        end.state = (char *)"cancelled";
        end.ended_at = notice->started_at;
        end.event = NULL;
        end.started_at = end.start_stamp = end.elapsed_ms = end.cpus = end.gpus = JT_UNKNOWN;
        jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(ends), &end);
    }
}

/* A record without a submit time sorts after those that have its job's. */
static int64_t place_of(const struct jt_sched_record *record)
{
    return jt_known(record->submitted_at) ? record->submitted_at : record->ended_at + ZONE_ERROR;
}

static int by_job(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = jt_compare(place_of(a), place_of(b));
    if (!order)
        order = jt_text_compare(a->job_id, b->job_id);
    return order ? order : jt_fields_compare(jt_sched_record_fields, a, b);
}

static int by_trust(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = jt_source_rank(a->source) - jt_source_rank(b->source);
    if (!order)
        order = jt_compare(b->reader_version, a->reader_version);
    return order ? order : jt_fields_compare(jt_sched_record_fields, b, a);
}

static bool other_user(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    return a->user && b->user && !jt_text_equal(a->user, b->user);
}

static bool is_same_end(const struct jt_sched_record *before, const struct jt_sched_record *next)
{
    bool ranges = jt_is_task_range(before->job_id) && jt_is_task_range(next->job_id);
    if (other_user(before, next) || (ranges && !jt_text_equal(before->job_id, next->job_id)))
        return false;
    if (jt_known(before->submitted_at) && jt_known(next->submitted_at))
        return before->submitted_at == next->submitted_at;
    return llabs(jt_sched_record_time(next) - jt_sched_record_time(before)) <= SAME_JOB_WITHIN;
}

static bool is_of_job(const struct jt_sched_record *end, const struct jt_sched_record *run)
{
    if (other_user(end, run) || jt_is_task_range(end->job_id))
        return false;
    if (jt_state_is(run->state, JT_STATE_CONTINUED))
        return true;
    int64_t last_seen = jt_or(run->ended_at, run->started_at + run->elapsed_ms);
    if (!jt_known(end->submitted_at))
        return end->ended_at <= last_seen + SAME_JOB_WITHIN;
    return end->submitted_at <= last_seen + JT_REQUEUE_WITHIN;
}

/* Slurm gives a requeued job a new submit time. PBS keeps the first, and logs the deletion of running jobs too. */
static bool waited_again(const struct jt_sched_record *end, const struct jt_sched_record *run)
{
    if (!jt_known(run->ended_at) || jt_sched_record_time(end) < run->ended_at)
        return false;
    return jt_state_is(run->state, JT_STATE_CONTINUED) || end->submitted_at > run->started_at;
}

static struct jt_run *push(struct jt_runs *runs, int64_t job_since)
{
    struct jt_run *job = jt_runs_push_unstarted(runs);
    job->owner = jt_strdup("");
    job->job_since = job_since;
    return job;
}

/* The job is known by its runs, and is shown to whoever sees the last of them. */
static void add_end_of_job(struct jt_runs *runs, const struct jt_run *last, const struct jt_sched_record *end)
{
    struct jt_run *job = runs->unstarted_count ? &runs->unstarted[runs->unstarted_count - 1] : NULL;
    if (job && job->job_since == last->job_since && jt_text_equal(job->record.raw_id, end->raw_id))
        jt_fields_free(jt_sched_record_fields, &job->record);
    else
        job = push(runs, last->job_since);
    struct jt_sched_record record = *end;
    record.job_id = last->record.job_id;
    record.parent_id = last->record.parent_id;
    record.user = last->record.user;
    record.account = last->record.account;
    jt_fields_fill(jt_sched_record_fields, &job->record, &record);
}

/* The ranges of one array may share a raw id and a submit time, and job_since must tell them apart. */
static void add_job(struct jt_runs *runs, const struct jt_run *before, const struct jt_sched_record *end,
                    int64_t *last_since)
{
    *last_since = jt_max(jt_or(end->submitted_at, end->ended_at), *last_since + 1);
    if (before && *last_since == before->job_since)
        ++*last_since;
    jt_fields_fill(jt_sched_record_fields, &push(runs, *last_since)->record, end);
}

/* The last run that started by the time of the end, or else the first if it has the same submit time; or NULL. */
static const struct jt_run *nearest_run(const struct jt_run *runs, size_t count, const struct jt_sched_record *end)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (runs[middle].record.started_at <= jt_sched_record_time(end) + ZONE_ERROR)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < count && jt_known(end->submitted_at) && runs[low].record.submitted_at == end->submitted_at)
        return &runs[low];
    return low ? &runs[low - 1] : NULL;
}

void jt_unstarted_derive(struct jt_runs *runs, size_t first_run, struct jt_sched_records *waiting)
{
    jt_auto(jt_sched_records) notices = { 0 };
    jt_sched_records_take_out(waiting, jt_sched_record_is_notice, &notices);
    add_deletions(waiting, &notices);
    JT_SORT(waiting->items, waiting->count, by_job);
    size_t run_count = runs->count - first_run;
    int64_t last_since = JT_UNKNOWN;
    for (size_t first = 0, next = 0; first < waiting->count; first = next) {
        struct jt_sched_record *end = &waiting->items[first];
        next = first + 1;
        while (next < waiting->count && is_same_end(&waiting->items[next - 1], &waiting->items[next]))
            next++;
        JT_SORT(end, next - first, by_trust);
        for (size_t i = first + 1; i < next; i++)
            jt_fields_fill(jt_sched_record_fields, end, &waiting->items[i]);
        const struct jt_run *run = run_count ? nearest_run(&runs->items[first_run], run_count, end) : NULL;
        if (!run || !is_of_job(end, &run->record))
            add_job(runs, run, end, &last_since);
        else if (run->latest && waited_again(end, &run->record))
            add_end_of_job(runs, run, end);
    }
}

bool jt_task_range_has(const char *range, const char *task)
{
    size_t array_length = strcspn(range, "[");
    if (!jt_is_task_range(range) || strncmp(range, task, array_length) != 0)
        return false;
    int64_t number = jt_parse_count(task + array_length);
    jt_auto(jt_strings) parts = { 0 };
    jt_strings_split(&parts, range + array_length, "[,]");
    for (size_t i = 0; i < parts.count; i++) {
        char *stride = parts.items[i];
        char *last = strsep(&stride, ":");
        int64_t from = jt_parse_count(strsep(&last, "-"));
        int64_t to = last ? jt_parse_count(last) : from;
        int64_t step = stride ? jt_max(jt_parse_count(stride), 1) : 1;
        if (jt_known(from) && number >= from && number <= to && (number - from) % step == 0)
            return true;
    }
    return false;
}
