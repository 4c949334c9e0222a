#include "model/run/conflicts.h"

#include <glib.h>
#include <stdlib.h>

#include "lib/base/cleanup.h"
#include "lib/base/hostlist.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "model/run/pieces.h"
#include "model/run/rough_times.h"
#include "model/run/states.h"

#define ZONE_STEP (15 * JT_MINUTE)
#define SHIFT_MAX JT_DAY
/* A requeue sets the submit time so soon after the end. */
#define REQUEUED_WITHIN (10 * JT_SECOND)
enum { FEW_RERUNS = 8 };

/* A finished run among the candidates. */
struct entry {
    struct jt_candidate *candidate;
    int64_t reached; /* the latest end of this and all earlier entries */
    bool stands;
};

struct judging {
    struct entry *entries; /* ordered by start */
    size_t count;
    size_t reruns;       /* how many of the runs ended so that another could follow */
    bool recurs;         /* the job is requeued after it has ended, as by scrontab, so its runs may look alike */
    int64_t known_shift; /* by which another of its runs was found twice; or unknown */
};

static bool hosts_differ(const char *a, const char *b)
{
    jt_auto(jt_strings) left = { 0 };
    jt_auto(jt_strings) right = { 0 };
    struct jt_error checked_before;
    if (!a || !b || jt_text_equal(a, b) || jt_hostlist_expand(a, &left, &checked_before) < 0 ||
        jt_hostlist_expand(b, &right, &checked_before) < 0)
        return false;
    bool differ = left.count != right.count;
    for (size_t i = 0; !differ && i < left.count; i++)
        differ = !jt_text_equal(left.items[i], right.items[i]);
    return differ;
}

static bool have_submit_times(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    return jt_known(a->submitted_at) && jt_known(b->submitted_at);
}

static bool looks_cut_at(const struct jt_sched_record *record, int64_t time)
{
    return jt_may_be_cut(record) && jt_is_window_edge(time);
}

/* Where a dump's window may have cut a run, the time says nothing of a shift. */
static int64_t shift_between(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    if (have_submit_times(a, b))
        return b->submitted_at - a->submitted_at;
    int64_t at_start = b->started_at - a->started_at;
    int64_t at_end = jt_is_open_run(b) ? at_start : b->ended_at - a->ended_at;
    if (at_start == at_end || (!looks_cut_at(a, a->started_at) && !looks_cut_at(b, b->started_at)))
        return at_start;
    return looks_cut_at(a, a->ended_at) || looks_cut_at(b, b->ended_at) ? 0 : at_end;
}

/* Whether a, moved by the shift, and b share some time, and differ only as dumps' windows would cut one run. */
static bool may_be_pieces(const struct jt_sched_record *a, const struct jt_sched_record *b, int64_t shift)
{
    int64_t start = a->started_at + shift, end = a->ended_at + shift;
    int64_t later_start = MAX(start, b->started_at), earlier_end = MIN(end, b->ended_at);
    return later_start < earlier_end &&
           (start == b->started_at || looks_cut_at(start == later_start ? a : b, later_start)) &&
           (end == b->ended_at || looks_cut_at(end == earlier_end ? a : b, earlier_end));
}

/* The clocks may change while a job waits or runs. */
static bool is_about(int64_t difference, int64_t shift)
{
    return difference == shift || llabs(difference - shift) == JT_HOUR;
}

/* Whether b has a's times, moved by the shift. */
static bool times_match(const struct jt_sched_record *a, const struct jt_sched_record *b, int64_t shift)
{
    int64_t at_start = b->started_at - a->started_at, at_end = b->ended_at - a->ended_at;
    if (at_start == shift && at_end == shift)
        return true;
    if (may_be_pieces(a, b, shift))
        return true;
    if (!have_submit_times(a, b))
        return false;
    if (!shift)
        return jt_may_be_cut(a) && jt_may_be_cut(b) && jt_runs_overlap(a, b);
    return a->elapsed_ms == b->elapsed_ms && is_about(at_start, shift) && is_about(at_end, shift);
}

static bool may_be_rerun(const char *state)
{
    return jt_state_is(state, JT_STATE_CONTINUED) || jt_state_is(state, JT_STATE_NODE_FAILURE) ||
           jt_text_equal(state, "preempted");
}

/* A job that is requeued at fixed times has runs that look shifted, but each is submitted after the last ended. */
static bool may_be_two_runs(const struct judging *job, const struct jt_sched_record *a,
                            const struct jt_sched_record *b, int64_t shift)
{
    int64_t later_submit = MAX(jt_or(a->submitted_at, a->started_at), jt_or(b->submitted_at, b->started_at));
    if (!shift || llabs(shift) == job->known_shift || later_submit < MIN(a->ended_at, b->ended_at) - JT_MINUTE)
        return false;
    if (a->state && b->state && !jt_text_equal(a->state, b->state))
        return true;
    if (job->recurs)
        return true;
    bool is_timed = a->elapsed_ms == b->elapsed_ms && a->elapsed_ms % JT_MINUTE == 0;
    bool follows = later_submit <= MIN(a->ended_at, b->ended_at) + REQUEUED_WITHIN;
    /* These may be the first two runs that are seen of a recurring job. Round times follow each other by chance. */
    if (!may_be_rerun(a->state) && !may_be_rerun(b->state))
        return follows && !is_timed && later_submit >= MIN(a->ended_at, b->ended_at) && have_submit_times(a, b);
    /* A few reruns do not agree to the second by chance, unless a timer ends them or one follows the other. */
    return job->reruns > FEW_RERUNS || !have_submit_times(a, b) || is_timed || follows;
}

static bool are_twins(const struct judging *job, const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    int64_t shift = shift_between(a, b);
    return shift % ZONE_STEP == 0 && llabs(shift) < SHIFT_MAX && times_match(a, b, shift) &&
           !jt_charge_contradiction(a, b) && !may_be_two_runs(job, a, b, shift) &&
           !hosts_differ(a->hosts, b->hosts);
}

/* A piece that does not look cut would be believed over another source's whole run. Returns the time that differs.
 */
static const char *falls_short(const struct jt_sched_record *piece, const struct jt_sched_record *whole)
{
    if (!jt_may_be_cut(piece) || jt_may_be_cut(whole) || jt_charge_contradiction(piece, whole) ||
        jt_known(piece->doubts) || jt_known(whole->doubts))
        return NULL;
    if (piece->started_at > whole->started_at + JT_MINUTE && !jt_is_window_edge(piece->started_at))
        return "started_at";
    return piece->ended_at < whole->ended_at - JT_MINUTE && !jt_is_window_edge(piece->ended_at) ? "ended_at" : NULL;
}

/* Nothing interrupts a run that has ended. PBS can end a job long after it was requeued; Slurm's log cannot. */
static bool cannot_both_end(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    if (!may_be_rerun(a->state) && !may_be_rerun(b->state))
        return a->ended_at != b->ended_at;
    const struct jt_sched_record *earlier = a->ended_at < b->ended_at ? a : b;
    if (llabs(a->ended_at - b->ended_at) <= JT_MINUTE || jt_text_equal(earlier->state, "resizing"))
        return false;
    return !may_be_rerun(earlier->state) || jt_text_equal(a->source, "jobcomp");
}

/* The field in which two records of one run contradict each other, or NULL. Between sources and readers, the merge
 * mostly decides by trust. */
static const char *contradiction(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    if (!jt_text_equal(a->source, b->source))
        return jt_may_be_cut(a) ? falls_short(a, b) : falls_short(b, a);
    if (a->reader_version != b->reader_version)
        return NULL;
    const char *field = jt_charge_contradiction(a, b);
    if (field || jt_may_be_cut(a) || jt_known(a->doubts) || jt_known(b->doubts))
        return field;
    return cannot_both_end(a, b) ? "ended_at" : NULL;
}

bool jt_supersedes(const struct jt_sched_record *record, const struct jt_sched_record *other)
{
    return jt_text_equal(record->job_id, other->raw_id) && !jt_text_equal(record->raw_id, other->raw_id) &&
           jt_text_equal(record->cluster, other->cluster) && jt_is_finished_run(record) && !other->event &&
           jt_run_lies_within(other, record);
}

/* A scheduler's own word on its cluster is believed. A record without a version does not say whose word it is. */
static bool may_be_misnamed(const struct jt_sched_record *record)
{
    if (jt_known(record->reader_version))
        return record->cluster_assumed;
    return record->cluster_assumed || jt_text_equal(record->cluster, jt_source_scheduler(record->source));
}

static enum jt_conflict conflict_between(const struct judging *job, const struct jt_sched_record *a,
                                         const struct jt_sched_record *b)
{
    if (!jt_text_equal(a->cluster, b->cluster)) {
        bool is_telling = have_submit_times(a, b) || a->started_at == b->started_at || (a->user && b->user);
        return is_telling && (may_be_misnamed(a) || may_be_misnamed(b)) && are_twins(job, a, b) ? JT_OTHER_CLUSTER
                                                                                                : JT_NO_CONFLICT;
    }
    bool one_key = jt_text_equal(a->raw_id, b->raw_id);
    if (one_key ? jt_are_one_run(a, b) || jt_is_rough_twin(a, b) || jt_is_rough_twin(b, a)
                : jt_supersedes(a, b) || jt_supersedes(b, a))
        return contradiction(a, b) ? JT_CONTRADICTS : JT_NO_CONFLICT;
    int64_t doubts = jt_or(a->doubts, 0) | jt_or(b->doubts, 0);
    int64_t shift = shift_between(a, b);
    if (doubts & (JT_DOUBT_SUBMIT | JT_DOUBT_START) && llabs(shift) <= JT_HOUR) /* the merge mends that hour */
        return JT_NO_CONFLICT;
    if (shift && are_twins(job, a, b))
        return JT_OTHER_ZONE;
    return !(doubts & ~JT_DOUBT_SECONDS) && jt_runs_overlap(a, b) ? JT_OVERLAPS : JT_NO_CONFLICT;
}

static int by_start(const void *left, const void *right)
{
    const struct jt_candidate *a = ((const struct entry *)left)->candidate,
                              *b = ((const struct entry *)right)->candidate;
    int order = jt_compare(a->record->started_at, b->record->started_at);
    return order ? order : jt_compare(a - b, 0);
}

static int by_arrival(const void *left, const void *right)
{
    return jt_compare((*(struct entry *const *)left)->candidate - (*(struct entry *const *)right)->candidate, 0);
}

static bool recurs(const struct judging *job)
{
    size_t links = 0;
    for (size_t i = 1; i < job->count; i++) {
        const struct jt_sched_record *before = job->entries[i - 1].candidate->record;
        int64_t submit = job->entries[i].candidate->record->submitted_at;
        links += !may_be_rerun(before->state) && submit >= before->ended_at &&
                 submit <= before->ended_at + REQUEUED_WITHIN;
    }
    return links >= 2;
}

/* Only runs within a shift of each other are compared, so a job that is requeued for years takes linear time. */
static void judge(const struct judging *job, struct entry *entry)
{
    struct jt_candidate *candidate = entry->candidate;
    const struct entry *other = entry, *last = job->entries + job->count;
    while (other > job->entries && other[-1].reached >= candidate->record->started_at - SHIFT_MAX)
        other--;
    candidate->conflict = JT_NO_CONFLICT;
    for (; other < last && other->candidate->record->started_at <= candidate->record->ended_at + SHIFT_MAX;
         other++) {
        if (!other->stands)
            continue;
        enum jt_conflict conflict = conflict_between(job, other->candidate->record, candidate->record);
        if (conflict && (!candidate->conflict || conflict < candidate->conflict)) {
            candidate->conflict = conflict;
            candidate->other = other->candidate->record;
        }
    }
    entry->stands = !candidate->conflict;
}

/* Returns the shift by which some run was found twice, or unknown. */
static int64_t judge_all(const struct judging *job, struct entry *const *arrivals)
{
    int64_t shift = JT_UNKNOWN;
    for (size_t i = 0; i < job->count; i++)
        job->entries[i].stands = job->entries[i].candidate->stored;
    for (size_t i = 0; i < job->count; i++) {
        const struct jt_candidate *candidate = arrivals[i]->candidate;
        if (!candidate->stored)
            judge(job, arrivals[i]);
        if (candidate->conflict == JT_OTHER_ZONE || candidate->conflict == JT_OTHER_CLUSTER)
            shift = jt_max(shift, llabs(shift_between(candidate->other, candidate->record)));
    }
    return shift;
}

/* How a finished run conflicts with the record of an open one, which has only its submission and start to show. */
static enum jt_conflict conflict_with_open(const struct judging *job, const struct jt_sched_record *run,
                                           const struct jt_sched_record *open)
{
    bool one_cluster = jt_text_equal(run->cluster, open->cluster);
    int64_t at_start = open->started_at - run->started_at, shift = shift_between(run, open);
    if (one_cluster ? !shift : !may_be_misnamed(run) && !may_be_misnamed(open))
        return JT_NO_CONFLICT;
    if (at_start != shift || shift % ZONE_STEP || jt_known(run->doubts) || jt_known(open->doubts))
        return JT_NO_CONFLICT;
    bool may_be_next = shift && (job->recurs || may_be_rerun(run->state) || !have_submit_times(run, open));
    if ((may_be_next && llabs(shift) != job->known_shift) || jt_charge_contradiction(run, open) ||
        hosts_differ(run->hosts, open->hosts))
        return JT_NO_CONFLICT;
    return one_cluster ? JT_OTHER_ZONE : JT_OTHER_CLUSTER;
}

static const struct entry *first_started_after(const struct judging *job, int64_t time)
{
    size_t low = 0, high = job->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (job->entries[middle].candidate->record->started_at > time)
            high = middle;
        else
            low = middle + 1;
    }
    return job->entries + low;
}

/* An open run is no twin if it has ended under its own name, or if the end of another has submitted it. */
static void judge_open(const struct judging *job, struct jt_candidate *candidate)
{
    const struct jt_sched_record *open = candidate->record;
    const struct entry *last = first_started_after(job, open->started_at + SHIFT_MAX - 1);
    for (const struct entry *other = first_started_after(job, open->started_at - SHIFT_MAX); other < last;
         other++) {
        const struct jt_sched_record *run = other->candidate->record;
        if (!other->stands)
            continue;
        bool follows = open->submitted_at >= run->ended_at && open->submitted_at <= run->ended_at + REQUEUED_WITHIN;
        if ((follows || run->started_at == open->started_at) && jt_text_equal(run->cluster, open->cluster)) {
            *candidate = (struct jt_candidate){ open };
            return;
        }
        if (!candidate->conflict && (candidate->conflict = conflict_with_open(job, run, open)))
            candidate->other = run;
    }
}

void jt_candidates_judge(struct jt_candidate *candidates, size_t count)
{
    g_autofree struct entry *entries = jt_alloc(count, sizeof *entries);
    g_autofree struct entry **arrivals = jt_alloc(count, sizeof(struct entry *));
    struct judging job = { entries, .known_shift = JT_UNKNOWN };
    for (size_t i = 0; i < count; i++)
        if (jt_is_finished_run(candidates[i].record))
            entries[job.count++].candidate = &candidates[i];
    JT_SORT(entries, job.count, by_start);
    for (size_t i = 0; i < job.count; i++) {
        entries[i].reached =
            jt_max(entries[i].candidate->record->ended_at, i ? entries[i - 1].reached : JT_UNKNOWN);
        arrivals[i] = &entries[i];
        const struct jt_sched_record *run = entries[i].candidate->record;
        job.reruns += may_be_rerun(run->state) &&
                      (!i || run->submitted_at != entries[i - 1].candidate->record->submitted_at ||
                       run->started_at >= entries[i - 1].reached);
    }
    jt_sort(arrivals, job.count, sizeof(struct entry *), by_arrival);
    job.recurs = recurs(&job);
    /* A job's last run gives a wrong zone away, and then its requeued runs are known by the same shift. */
    job.known_shift = judge_all(&job, arrivals);
    if (job.known_shift > 0)
        judge_all(&job, arrivals);
    for (size_t i = 0; i < count; i++)
        if (!candidates[i].stored && jt_is_open_run(candidates[i].record))
            judge_open(&job, &candidates[i]);
}

static char *shown(const struct jt_sched_record *record, const char *field)
{
    json_auto_t *json = jt_fields_to_json(jt_sched_record_fields, record, json_object());
    return json_dumps(json_object_get(json, field), JSON_ENCODE_ANY);
}

char *jt_conflict_reason(const struct jt_candidate *candidate)
{
    const struct jt_sched_record *record = candidate->record, *other = candidate->other;
    struct jt_short_text start = jt_time_format(other->started_at);
    if (candidate->conflict == JT_OTHER_CLUSTER)
        return jt_format("it is given for the cluster %s, but the same run is stored for %s", record->cluster,
                         other->cluster);
    if (candidate->conflict == JT_OTHER_ZONE) {
        int64_t shift = shift_between(other, record);
        return jt_format("the same run is stored %s %s, from %s, so one of them was read in the wrong time zone",
                         jt_format_duration(llabs(shift)).text, shift > 0 ? "earlier" : "later", start.text);
    }
    if (candidate->conflict == JT_OVERLAPS)
        return jt_format("it overlaps the job's stored run from %s to %s", start.text,
                         jt_time_format(other->ended_at).text);
    const char *field = contradiction(other, record);
    g_autofree char *says = shown(record, field);
    g_autofree char *stored = shown(other, field);
    return jt_format("it contradicts the stored record of the run from %s: %s is %s, not %s", start.text, field,
                     says, stored);
}

void jt_add_raw_id_change(struct jt_sched_records *list, const struct jt_sched_record *record)
{
    struct jt_sched_record *change = jt_sched_records_push(list);
    change->cluster = jt_strdup(record->cluster);
    change->raw_id = jt_strdup(record->job_id);
    change->job_id = jt_strdup(record->job_id);
    change->source = jt_strdup(record->source);
    change->event = jt_strdup(JT_CHANGE_RAW_ID);
    change->reason = jt_strdup(record->raw_id);
    change->started_at = record->started_at;
    change->ended_at = record->ended_at;
    change->elapsed_ms = change->cpus = 0;
}
