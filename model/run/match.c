#include "model/run/match.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/hostlist.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "model/run/infer.h"

/* Schedulers drop the fraction of a second, so a smaller overlap than this proves nothing. */
#define ROUNDING (2 * JT_SECOND)
/* How far a node's clock may be off, or a prolog or a clean-up may stretch a job. */
#define SKEW (30 * JT_SECOND)

struct candidate {
    int64_t start, end;
    struct jt_strings hosts;
    const struct jt_sched_record *open; /* the run, if nobody has said that it ended */
};

/* Negative if they are that far apart. */
static int64_t overlap(const struct candidate *run, const struct jt_observation *o)
{
    return jt_min(run->end, o->last_at) - jt_max(run->start, o->first_at);
}

/* A run whose end was never told would take in every later job of its id, and show it to the wrong user. */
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
    bool born_in_it =
        o->first_at >= run->start - ROUNDING && o->first_at <= run->end + ROUNDING; /* it may linger */
    return (overlap(run, o) > ROUNDING || near || born_in_it) && !is_of_a_later_job(run, o);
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
    }
    return candidates;
}

/* A resized job keeps its cgroup, and a requeued one may: one observation then serves several runs. */
static bool cut_among(struct jt_matches *matches, const struct candidate *candidates, size_t count,
                      const struct jt_observation *o)
{
    struct jt_slice *previous = NULL;
    for (size_t i = 0; i < count; i++) {
        if (overlap(&candidates[i], o) <= ROUNDING || !on_host(&candidates[i], o) ||
            is_of_a_later_job(&candidates[i], o))
            continue;
        struct jt_slice *slice = JT_PUSH(matches->slices[i].items, matches->slices[i].count);
        *slice = (struct jt_slice){ o, JT_UNKNOWN, INT64_MAX };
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
    if (cut_among(matches, candidates, count, o))
        return true;
    size_t best = count;
    bool explained = false;
    for (size_t i = 0; i < count; i++) {
        if (!in_time(&candidates[i], o))
            continue;
        explained = true;
        if (on_host(&candidates[i], o) &&
            (best == count || distance(&candidates[i], o) < distance(&candidates[best], o)))
            best = i;
    }
    if (best < count)
        *JT_PUSH(matches->slices[best].items, matches->slices[best].count) =
            (struct jt_slice){ o, JT_UNKNOWN, INT64_MAX };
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
    struct candidate *candidates = list_candidates(merged);
    *matches = (struct jt_matches){ .runs = *merged,
                                    .slices = jt_alloc(stated + observations->count, sizeof *matches->slices) };
    *merged = (struct jt_sched_records){ 0 };

    int64_t group_end = JT_UNKNOWN;
    for (size_t i = 0; i < observations->count; i++) {
        const struct jt_observation *o = &observations->items[i];
        if (place(matches, candidates, stated, o))
            continue;
        size_t group = can_join(o) && o->first_at <= group_end ? open_group : total++;
        *JT_PUSH(matches->slices[group].items, matches->slices[group].count) =
            (struct jt_slice){ o, JT_UNKNOWN, INT64_MAX };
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
            jt_infer_sched_record(jt_sched_records_push(&matches->runs), &matches->slices[i], owner);
    }
    free(candidates);
}

void jt_matches_free(struct jt_matches *matches)
{
    for (size_t i = 0; i < matches->runs.count; i++)
        free(matches->slices[i].items);
    free(matches->slices);
    jt_sched_records_free(&matches->runs);
}
