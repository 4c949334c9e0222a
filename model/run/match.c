#include "model/run/match.h"

#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/cpuset.h"
#include "lib/base/hostlist.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "model/measure/walk.h"

/* Schedulers drop the fraction of a second, so a smaller overlap than this proves nothing. */
#define ROUNDING (2 * JT_SECOND)
/* How far a node's clock may be off, or a prolog or a clean-up may stretch a job. */
#define SKEW (30 * JT_SECOND)

struct jt_slices jt_slices_of_host(const struct jt_slices *slices, const char *host)
{
    size_t low = 0, high = slices->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(slices->items[middle].observation->subject.host, host) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < slices->count && strcmp(slices->items[high].observation->subject.host, host) == 0)
        high++;
    return (struct jt_slices){ high > low ? slices->items + low : NULL, high - low };
}

struct jt_holding jt_infer_holding(const struct jt_slices *host_slices)
{
    struct jt_holding held = { JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, false };
    if (!host_slices->count)
        return held;
    struct jt_cpuset threads = { 0 };
    int64_t cpu_sum = JT_UNKNOWN, core_sum = JT_UNKNOWN, node_cpus = JT_UNKNOWN;
    for (size_t i = 0; i < host_slices->count; i++) {
        const struct jt_event *facts = &host_slices->items[i].observation->facts;
        if (facts->cpuset)
            jt_cpuset_add_list(&threads, facts->cpuset);
        cpu_sum = jt_add(cpu_sum, facts->cpus);
        core_sum = jt_add(core_sum, facts->cores);
        node_cpus = jt_max(node_cpus, facts->node_cpus);
        held.cpus = jt_max(held.cpus, facts->cpus);
        held.quota_ppm = jt_max(held.quota_ppm, facts->cpu_quota_ppm);
        held.gpus = jt_max(held.gpus, facts->gpus);
        held.memory_bytes = jt_max(held.memory_bytes, facts->memory_limit_bytes);
    }
    if (jt_known(held.cpus))
        held.cpus = jt_max(held.cpus, jt_min(cpu_sum, jt_cpuset_count(&threads)));
    held.cores = jt_scale(held.cpus, core_sum, cpu_sum);
    if (held.quota_ppm > 0 && jt_known(held.cpus) && held.quota_ppm <= held.cpus * JT_MILLION) {
        held.cpus = (held.quota_ppm + JT_MILLION - 1) / JT_MILLION;
        held.cores = jt_known(held.cores) ? jt_min(held.cores, held.cpus) : JT_UNKNOWN;
    } else {
        held.quota_ppm = JT_UNKNOWN;
    }
    if (held.gpus > 0 && host_slices->count > 1) { /* ranks may each be given their own */
        size_t distinct;
        free(jt_gpu_names(host_slices, &distinct));
        held.gpus = jt_max(held.gpus, (int64_t)distinct);
    }
    held.whole_node = jt_known(node_cpus) && held.cpus >= node_cpus;
    return held;
}

static void add_up_hosts(struct jt_sched_record *s, const struct jt_slices *slices)
{
    jt_auto(jt_strings) hosts = { 0 };
    bool cpus_known = true, memory_known = true;
    for (size_t i = 0; i < slices->count;) {
        const char *host = slices->items[i].observation->subject.host;
        struct jt_slices here = jt_slices_of_host(slices, host);
        struct jt_holding held = jt_infer_holding(&here);
        cpus_known &= jt_known(held.cpus);
        memory_known &= jt_known(held.memory_bytes);
        s->cpus = cpus_known ? jt_add(s->cpus, held.cpus) : JT_UNKNOWN;
        s->memory_bytes = memory_known ? jt_add(s->memory_bytes, held.memory_bytes) : JT_UNKNOWN;
        s->gpus = jt_add(s->gpus, held.gpus);
        jt_strings_push(&hosts, jt_strdup(host));
        i += here.count;
    }
    s->nodes = (int64_t)hosts.count;
    s->hosts = jt_strings_join(&hosts, ",");
}

/* A node sees a scheduler's job leave, but not why. */
static const char *final_state(const struct jt_sched_record *s)
{
    if (!jt_known(s->exit_code))
        return NULL;
    if (s->exit_signal == SIGINT || s->exit_signal == SIGTERM || s->exit_signal == SIGHUP)
        return "cancelled";
    return s->exit_code ? "failed" : "completed";
}

/* Fills a blank record from at least one slice. */
static void infer_record(struct jt_sched_record *s, const struct jt_slices *slices, const char *owner)
{
    int64_t last_at = JT_UNKNOWN;
    bool ended = true;
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_observation *o = slices->items[i].observation;
        struct jt_subject subject = o->subject;
        struct jt_sched_record seen;
        jt_fields_init(jt_sched_record_fields, &seen);
        seen.cluster = subject.cluster;
        seen.raw_id = seen.job_id = subject.raw_id;
        seen.user = *owner ? (char *)owner : o->facts.user; /* a user must not choose who pays for a self run */
        seen.account = *owner ? NULL : o->facts.account;
        seen.partition = *owner ? NULL : o->facts.partition;
        seen.gpu_types = o->facts.gpu_type;
        seen.name = o->facts.name;
        jt_fields_fill(jt_sched_record_fields, s, &seen);
        s->started_at = jt_min(s->started_at, o->first_at);
        s->exit_code = jt_max(s->exit_code, o->facts.exit_code);
        s->exit_signal = jt_max(s->exit_signal, o->facts.exit_signal);
        last_at = jt_max(last_at, o->last_at);
        ended &= o->facts.ended;
    }
    s->source = jt_strdup(JT_SOURCE_COLLECTOR);
    s->elapsed_ms = last_at - s->started_at;
    s->ended_at = ended ? last_at : JT_UNKNOWN;
    s->state = jt_strdup(ended ? final_state(s) : "running");
    add_up_hosts(s, slices);
    if (s->elapsed_ms > JT_RUN_LONGEST) /* a broken clock, which must not be charged for */
        s->cpus = JT_UNKNOWN;
}

struct candidate {
    int64_t start, end;
    struct jt_strings hosts;
    const struct jt_sched_record *open; /* the run, if nobody has said that it ended */
    int64_t latest_end;                 /* of this run and those before it */
    int64_t earliest_start;             /* of this run and those after it */
};

/* The places of the runs that may be near to an observation: from first, and before end. */
struct nearby {
    size_t first, end;
};

/* Negative if they are that far apart. */
static int64_t overlap(const struct candidate *run, const struct jt_observation *o)
{
    return jt_min(run->end, o->last_at) - jt_max(run->start, o->first_at);
}

/* A run whose end was never recorded would take in every later job of its id, and show it to the wrong user. */
static bool is_of_a_later_job(const struct candidate *run, const struct jt_observation *o)
{
    const struct jt_sched_record *open = run->open;
    int64_t age = o->first_at - run->start - SKEW;
    if (!open || age <= 0)
        return false;
    if (open->user && o->facts.user)
        return strcmp(open->user, o->facts.user) != 0;
    return open->time_limit_ms > 0 && age > open->time_limit_ms;
}

static bool in_time(const struct candidate *run, const struct jt_observation *o)
{
    bool near = o->first_at >= run->start - SKEW && o->last_at <= run->end + SKEW;
    /* A cgroup that appeared during the run may linger long after it. */
    bool began_in_it = o->first_at >= run->start - ROUNDING && o->first_at <= run->end + ROUNDING;
    return (overlap(run, o) > ROUNDING || near || began_in_it) && !is_of_a_later_job(run, o);
}

static bool on_host(const struct candidate *run, const struct jt_observation *o)
{
    return !run->hosts.count || jt_strings_find(&run->hosts, o->subject.host);
}

static struct candidate *list_candidates(const struct jt_sched_records *runs)
{
    struct candidate *candidates = jt_alloc(runs->count, sizeof *candidates);
    for (size_t i = 0; i < runs->count; i++) {
        const struct jt_sched_record *run = &runs->items[i];
        struct jt_error checked_before;
        candidates[i].start = run->started_at;
        candidates[i].end = jt_or(run->ended_at, i + 1 < runs->count ? run[1].started_at : JT_TIME_MAX);
        candidates[i].open = jt_known(run->ended_at) ? NULL : run;
        if (run->hosts)
            jt_hostlist_expand(run->hosts, &candidates[i].hosts, &checked_before);
        candidates[i].latest_end = jt_max(candidates[i].end, i ? candidates[i - 1].latest_end : JT_UNKNOWN);
    }
    int64_t earliest = INT64_MAX;
    for (size_t i = runs->count; i-- > 0;) {
        earliest = MIN(earliest, candidates[i].start);
        candidates[i].earliest_start = earliest;
    }
    return candidates;
}

/* A job that was requeued often has as many observations as runs, so not every pair can be compared. */
static struct nearby runs_near(const struct candidate *candidates, size_t count, const struct jt_observation *o)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (candidates[middle].latest_end < o->first_at - SKEW)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < count && candidates[high].earliest_start <= o->last_at + SKEW)
        high++;
    return (struct nearby){ low, high };
}

static struct jt_slice *add_slice(struct jt_slices *slices, const struct jt_observation *o)
{
    struct jt_slice *slice = JT_PUSH(slices->items, slices->count);
    *slice = (struct jt_slice){ o, JT_UNKNOWN, INT64_MAX };
    return slice;
}

/* A resized job keeps its cgroup, and a requeued one may: one observation then serves several runs. */
static bool cut_among(struct jt_matches *matches, const struct candidate *candidates, struct nearby nearby,
                      const struct jt_observation *o)
{
    struct jt_slice *previous = NULL;
    for (size_t i = nearby.first; i < nearby.end; i++) {
        if (overlap(&candidates[i], o) <= ROUNDING || !on_host(&candidates[i], o) ||
            is_of_a_later_job(&candidates[i], o))
            continue;
        struct jt_slice *slice = add_slice(&matches->slices[i], o);
        if (previous)
            slice->from = previous->to = candidates[i].start;
        previous = slice;
    }
    return previous != NULL;
}

static double distance(const struct candidate *run, const struct jt_observation *o)
{
    /* Between runs too short to tell by overlap, the nearer start decides. */
    return (double)llabs(o->first_at - run->start) / (double)JT_TIME_MAX - (double)overlap(run, o);
}

/* Returns false if no run explains the observation. */
static bool place(struct jt_matches *matches, const struct candidate *candidates, size_t count,
                  const struct jt_observation *o)
{
    struct nearby nearby = runs_near(candidates, count, o);
    if (cut_among(matches, candidates, nearby, o))
        return true;
    size_t best = count;
    bool explained = false;
    for (size_t i = nearby.first; i < nearby.end; i++) {
        if (!in_time(&candidates[i], o))
            continue;
        explained = true;
        if (on_host(&candidates[i], o) &&
            (best == count || distance(&candidates[i], o) < distance(&candidates[best], o)))
            best = i;
    }
    if (best < count)
        add_slice(&matches->slices[best], o);
    else
        matches->strays += explained;
    return explained;
}

static int by_host(const void *left, const void *right)
{
    const struct jt_observation *a = ((const struct jt_slice *)left)->observation;
    const struct jt_observation *b = ((const struct jt_slice *)right)->observation;
    int order = strcmp(a->subject.host, b->subject.host);
    return order ? order : (a > b) - (a < b);
}

/* Observations that meet in time form one run. A self run stands alone unless it asked to be joined. */
static bool can_join(const struct jt_observation *o)
{
    return !o->subject.self || o->facts.joins;
}

void jt_match(struct jt_matches *matches, struct jt_sched_records *merged,
              const struct jt_observations *observations, const char *owner)
{
    size_t stated = merged->count, total = stated, open_group = 0;
    *matches = (struct jt_matches){ .runs = *merged,
                                    .slices = jt_alloc(stated + observations->count, sizeof *matches->slices) };
    *merged = (struct jt_sched_records){ 0 };
    if (!observations->count)
        return;

    jt_autofree struct candidate *candidates = list_candidates(&matches->runs);
    int64_t group_end = JT_UNKNOWN;
    for (size_t i = 0; i < observations->count; i++) {
        const struct jt_observation *o = &observations->items[i];
        if (place(matches, candidates, stated, o))
            continue;
        size_t group = can_join(o) && o->first_at <= group_end ? open_group : total++;
        add_slice(&matches->slices[group], o);
        if (can_join(o)) {
            open_group = group;
            group_end = jt_max(group_end, o->last_at + (o->subject.self ? ROUNDING : SKEW));
        }
    }
    for (size_t i = 0; i < total; i++) {
        JT_SORT(matches->slices[i].items, matches->slices[i].count, by_host);
        if (i < stated)
            jt_strings_free(&candidates[i].hosts);
        else
            infer_record(jt_sched_records_push(&matches->runs), &matches->slices[i], owner);
    }
    for (size_t i = stated; observations->incomplete && i < total; i++) {
        matches->runs.items[i].nodes = JT_UNKNOWN;
        g_clear_pointer(&matches->runs.items[i].hosts, free);
    }
}

void jt_matches_free(struct jt_matches *matches)
{
    for (size_t i = 0; i < matches->runs.count; i++)
        free(matches->slices[i].items);
    free(matches->slices);
    jt_sched_records_free(&matches->runs);
}
