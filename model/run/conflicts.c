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
#include "model/run/states.h"

#define ZONE_STEP (15 * JT_MINUTE)
#define SHIFT_MAX JT_DAY
/* A requeue sets the submit time so soon after the end. */
#define REQUEUED_WITHIN (10 * JT_SECOND)

/* A finished run among the claims. */
struct entry {
    struct jt_claim *claim;
    int64_t reached; /* the latest end of this and all earlier entries */
    bool stands;
};

struct judging {
    struct entry *entries; /* ordered by start */
    size_t count;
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

static int64_t shift_between(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    return have_submit_times(a, b) ? b->submitted_at - a->submitted_at : b->started_at - a->started_at;
}

/* Whether the piece, moved by so much, is the whole as a dump's window would cut it. */
static bool is_piece_of(const struct jt_sched_record *piece, const struct jt_sched_record *whole, int64_t shift)
{
    int64_t start = piece->started_at + shift, end = piece->ended_at + shift;
    return jt_may_be_cut(piece) && start < end &&
           (start == whole->started_at || (start > whole->started_at && jt_is_window_edge(start))) &&
           (end == whole->ended_at || (end < whole->ended_at && jt_is_window_edge(end)));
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
    if (!have_submit_times(a, b))
        return false;
    if (is_piece_of(a, b, shift) || is_piece_of(b, a, -shift))
        return true;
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
    return job->recurs || may_be_rerun(a->state) || may_be_rerun(b->state);
}

static bool are_twins(const struct judging *job, const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    int64_t shift = shift_between(a, b);
    return shift % ZONE_STEP == 0 && llabs(shift) < SHIFT_MAX && times_match(a, b, shift) &&
           !jt_charge_contradiction(a, b) && !may_be_two_runs(job, a, b, shift) &&
           !hosts_differ(a->hosts, b->hosts);
}

/* The field in which two records of one run and one reader contradict each other, or NULL. Between sources and
 * readers, the merge decides by trust. */
static const char *contradiction(const struct jt_sched_record *a, const struct jt_sched_record *b)
{
    if (!jt_text_equal(a->source, b->source) || a->reader_version != b->reader_version)
        return NULL;
    const char *field = jt_charge_contradiction(a, b);
    if (field || may_be_rerun(a->state) || may_be_rerun(b->state))
        return field;
    return !jt_may_be_cut(a) && a->ended_at != b->ended_at && !jt_known(a->doubts) && !jt_known(b->doubts)
               ? "ended_at"
               : NULL;
}

bool jt_supersedes(const struct jt_sched_record *record, const struct jt_sched_record *other)
{
    return jt_text_equal(record->job_id, other->raw_id) && !jt_text_equal(record->raw_id, other->raw_id) &&
           jt_text_equal(record->cluster, other->cluster) && jt_is_finished_run(record) && !other->event &&
           jt_run_lies_within(other, record);
}

static enum jt_conflict conflict_between(const struct judging *job, const struct jt_sched_record *a,
                                         const struct jt_sched_record *b)
{
    if (!jt_text_equal(a->cluster, b->cluster)) {
        bool is_telling = have_submit_times(a, b) || a->started_at == b->started_at;
        return is_telling && are_twins(job, a, b) ? JT_OTHER_CLUSTER : JT_NO_CONFLICT;
    }
    bool one_key = jt_text_equal(a->raw_id, b->raw_id);
    if (one_key ? jt_are_one_run(a, b) : jt_supersedes(a, b) || jt_supersedes(b, a))
        return contradiction(a, b) ? JT_CONTRADICTS : JT_NO_CONFLICT;
    if (jt_known(a->doubts) || jt_known(b->doubts)) /* the merge mends the hour that the clocks repeat */
        return JT_NO_CONFLICT;
    if (shift_between(a, b) && are_twins(job, a, b))
        return JT_OTHER_ZONE;
    return jt_runs_overlap(a, b) ? JT_OVERLAPS : JT_NO_CONFLICT;
}

static int by_start(const void *left, const void *right)
{
    const struct jt_claim *a = ((const struct entry *)left)->claim, *b = ((const struct entry *)right)->claim;
    int order = jt_compare(a->record->started_at, b->record->started_at);
    return order ? order : jt_compare(a - b, 0);
}

static int by_arrival(const void *left, const void *right)
{
    return jt_compare((*(struct entry *const *)left)->claim - (*(struct entry *const *)right)->claim, 0);
}

static bool recurs(const struct judging *job)
{
    size_t links = 0;
    for (size_t i = 1; i < job->count; i++) {
        const struct jt_sched_record *before = job->entries[i - 1].claim->record;
        int64_t submit = job->entries[i].claim->record->submitted_at;
        links += !may_be_rerun(before->state) && submit >= before->ended_at &&
                 submit <= before->ended_at + REQUEUED_WITHIN;
    }
    return links >= 2;
}

/* Only runs within a shift of each other are compared, so a job that is requeued for years takes linear time. */
static void judge(const struct judging *job, struct entry *entry)
{
    struct jt_claim *claim = entry->claim;
    const struct entry *other = entry, *last = job->entries + job->count;
    while (other > job->entries && other[-1].reached >= claim->record->started_at - SHIFT_MAX)
        other--;
    claim->conflict = JT_NO_CONFLICT;
    for (; other < last && other->claim->record->started_at <= claim->record->ended_at + SHIFT_MAX; other++) {
        if (!other->stands)
            continue;
        enum jt_conflict conflict = conflict_between(job, other->claim->record, claim->record);
        if (conflict && (!claim->conflict || conflict < claim->conflict)) {
            claim->conflict = conflict;
            claim->other = other->claim->record;
        }
    }
    entry->stands = !claim->conflict;
}

/* Returns the shift by which some run was found twice, or unknown. */
static int64_t judge_all(const struct judging *job, struct entry *const *arrivals)
{
    int64_t shift = JT_UNKNOWN;
    for (size_t i = 0; i < job->count; i++)
        job->entries[i].stands = job->entries[i].claim->stored;
    for (size_t i = 0; i < job->count; i++) {
        const struct jt_claim *claim = arrivals[i]->claim;
        if (!claim->stored)
            judge(job, arrivals[i]);
        if (claim->conflict == JT_OTHER_ZONE || claim->conflict == JT_OTHER_CLUSTER)
            shift = jt_max(shift, llabs(shift_between(claim->other, claim->record)));
    }
    return shift;
}

void jt_claims_judge(struct jt_claim *claims, size_t count)
{
    g_autofree struct entry *entries = jt_alloc(count, sizeof *entries);
    g_autofree struct entry **arrivals = jt_alloc(count, sizeof(struct entry *));
    struct judging job = { entries, .known_shift = JT_UNKNOWN };
    for (size_t i = 0; i < count; i++)
        if (jt_is_finished_run(claims[i].record))
            entries[job.count++].claim = &claims[i];
    JT_SORT(entries, job.count, by_start);
    for (size_t i = 0; i < job.count; i++) {
        entries[i].reached = jt_max(entries[i].claim->record->ended_at, i ? entries[i - 1].reached : JT_UNKNOWN);
        arrivals[i] = &entries[i];
    }
    jt_sort(arrivals, job.count, sizeof(struct entry *), by_arrival);
    job.recurs = recurs(&job);
    /* A job's last run gives a wrong zone away, and then its requeued runs are known by the same shift. */
    job.known_shift = judge_all(&job, arrivals);
    if (job.known_shift > 0)
        judge_all(&job, arrivals);
}

static char *shown(const struct jt_sched_record *record, const char *field)
{
    json_auto_t *json = jt_fields_to_json(jt_sched_record_fields, record, json_object());
    return json_dumps(json_object_get(json, field), JSON_ENCODE_ANY);
}

char *jt_conflict_reason(const struct jt_claim *claim)
{
    const struct jt_sched_record *record = claim->record, *other = claim->other;
    struct jt_short_text start = jt_time_format(other->started_at);
    if (claim->conflict == JT_OTHER_CLUSTER)
        return jt_format("it is given for the cluster %s, but the same run is stored for %s", record->cluster,
                         other->cluster);
    if (claim->conflict == JT_OTHER_ZONE) {
        int64_t shift = shift_between(other, record);
        return jt_format("the same run is stored %s %s, from %s, so one of them was read in the wrong time zone",
                         jt_format_duration(llabs(shift)).text, shift > 0 ? "earlier" : "later", start.text);
    }
    if (claim->conflict == JT_OVERLAPS)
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
