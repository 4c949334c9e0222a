/* Findings about memory. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/findings/finding_rules.h"
#include "model/run/infer.h"

#define WINDOWS 8
#define START_UP_WINDOWS 2
#define MAY_BE_A_NODE_CPUS 16
#define WELL_WITHIN_LIMIT 0.75
#define GROWTH_WITHOUT_LIMIT JT_GIB

static const char *per_node(const struct jt_case *c)
{
    return jt_request_held(c->run).nodes > 1 ? " per node" : "";
}

/* Then its memory was not asked for, and no more can be had. */
static bool has_whole_nodes(const struct jt_case *c)
{
    const struct jt_run *run = c->run;
    bool whole = false;
    if (c->dialect == JT_DIALECT_WRAPPER || c->dialect == JT_DIALECT_CONTAINER)
        return false;
    for (size_t i = 0; i < run->node_count; i++)
        whole |= run->nodes[i].whole_node;
    for (const struct jt_part *part = run->charge.parts; part < run->charge.parts + run->charge.part_count;
         part++) {
        const struct jt_class *class = jt_case_class(c, part->class_name);
        whole |=
            class &&
            (class->basis == JT_BASIS_NODE ||
             (class->node_cores > 0 && jt_ratio(part->cores_ppm, part->nodes) >= (double)class->node_cores * 1e6));
    }
    return whole;
}

/* Without a collector or the node's size, a large share cannot be told from a whole node. PBS records requests. */
static bool may_have_whole_nodes(const struct jt_case *c)
{
    const struct jt_class *class = jt_case_class(c, c->run->charge.parts[0].class_name);
    bool size_known = c->run->detail || (class && class->node_cores > 0) || c->dialect == JT_DIALECT_PBS;
    return has_whole_nodes(c) ||
           (!size_known && jt_or(jt_request_held(c->run).cpus, INT64_MAX) >= MAY_BE_A_NODE_CPUS);
}

static void advise_more(const struct jt_case *c, struct jt_draft *d, const char *lead, int64_t bytes)
{
    struct jt_request request = jt_request_held(c->run);
    if (has_whole_nodes(c)) {
        JT_ADVISE(d,
                  "The job had whole nodes. Unless they have more memory to ask for, spread it over more nodes.");
        return;
    }
    request.memory_bytes = bytes;
    jt_advise(d, c, lead, request, JT_ASK_MEMORY);
}

static int64_t limit_of(const struct jt_case *c, const struct jt_node *node)
{
    struct jt_slices slices = jt_case_slices(c, node);
    return jt_or(jt_infer_holding(&slices).memory_bytes, node->memory_bytes);
}

struct growth {
    int64_t from, to, over_ms; /* `from` is unknown unless the need rose in every part of the run after start-up */
};

static struct growth growth_on(const struct jt_case *c, const struct jt_node *node)
{
    struct jt_slices slices = jt_case_slices(c, node),
                     window = { jt_alloc(slices.count, sizeof *slices.items), slices.count };
    int64_t peaks[WINDOWS], length = node->use.held_ms / WINDOWS, start = c->run->record.started_at;
    for (int w = START_UP_WINDOWS; w < WINDOWS; w++) {
        for (size_t i = 0; i < slices.count; i++)
            window.items[i] =
                (struct jt_slice){ slices.items[i].observation, jt_max(slices.items[i].from, start + w * length),
                                   jt_min(slices.items[i].to, start + (w + 1) * length) };
        peaks[w] = jt_or(jt_walk_peak(JT_WALK(&window, JT_MEMORY_NEED)), -1);
    }
    free(window.items);
    const int steps = WINDOWS - 1 - START_UP_WINDOWS;
    struct growth growth = { peaks[START_UP_WINDOWS], peaks[WINDOWS - 1], steps * length };
    int64_t least_step = jt_max((growth.to - growth.from) / steps / 4, 1);
    for (int w = START_UP_WINDOWS + 1; w < WINDOWS; w++)
        if (peaks[w - 1] < 0 || peaks[w] - peaks[w - 1] < least_step)
            growth.from = JT_UNKNOWN;
    return growth;
}

static const struct jt_member *killed_step(const struct jt_run *run)
{
    for (size_t i = 0; run->detail && i < run->detail->steps.count; i++)
        if (run->detail->steps.items[i].oom_kills > 0)
            return &run->detail->steps.items[i];
    return NULL;
}

bool jt_rule_out_of_memory(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    if (!jt_run_ran_out_of_memory(run))
        return false;
    const struct jt_member *step = killed_step(run);
    int64_t held = jt_request_held(run).memory_bytes;
    bool whole_job = jt_text_equal(run->record.state, "out_of_memory"), grew = false;
    d->severity = JT_CRITICAL;
    d->explains = JT_WHY_STALL; /* the other ranks wait for the one that was killed */
    d->share = !c->completed && !c->running ? 1 : step ? jt_ratio(step->cpu_us, run->use.cpu_used_us) : 0;
    if (!whole_job && step && jt_text_is_name(step->name))
        JT_SAY(d, "A process in step %s", step->name);
    else
        JT_SAY(d, "%s", whole_job ? "The job" : run->record.stated_oom ? "A step" : "A process");
    JT_SAY(d, " was killed for lack of memory");
    if (held > 0)
        JT_SAY(d, ", with %s%s to use", jt_format_size(held).text, per_node(c));
    JT_SAY(d, c->completed ? ". The job still ended as completed, so check its results." : ".");
    for (size_t i = 0; run->detail && !grew && i < run->node_count; i++) {
        struct growth growth = growth_on(c, &run->nodes[i]);
        grew = run->record.elapsed_ms >= c->policy->findings_after_ms && jt_known(growth.from) &&
               growth.to - growth.from > growth.to / 4;
    }
    if (grew)
        JT_SAY(d, " Its need grew steadily, as with a leak.");
    /* The kernel's peak is read with its count of kills, so it cannot have missed the moment. */
    if (run->detail && run->detail->counters.oom_kills > 0 &&
        jt_ratio(run->use.memory_bound_bytes, held) < WELL_WITHIN_LIMIT)
        JT_SAY(d, " The job stayed within that, so a step's own limit or the node's memory ran out.");
    jt_evidence(d, "limit_bytes", jt_ratio(held, 1));
    jt_evidence(d, "node_peak_bytes", jt_ratio(run->use.memory_node_peak_bytes, 1));
    jt_evidence(d, "oom_kills",
                run->detail && run->detail->counters.oom_kills > 0 ? (double)run->detail->counters.oom_kills : NAN);
    jt_evidence_text(d, "step", step ? step->name : NULL);
    advise_more(c, d, "How much it wanted is not known, so try twice as much",
                jt_request_fitting(run).memory_bytes);
    return true;
}

bool jt_rule_memory_growth(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_sched_record *record = &c->run->record;
    /* A finished job may be run for longer next time. */
    int64_t ahead = c->running && jt_known(record->time_limit_ms)
                        ? jt_max(record->time_limit_ms - record->elapsed_ms, 0)
                        : record->elapsed_ms;
    for (const struct jt_node *node = c->run->nodes; node < c->run->nodes + c->run->node_count; node++) {
        struct growth growth = growth_on(c, node);
        if (!jt_known(growth.from))
            continue;
        int64_t limit = limit_of(c, node), rise = growth.to - growth.from;
        int64_t projected = jt_add(growth.to, jt_scale(rise, ahead, growth.over_ms));
        if (limit > 0
                ? projected < limit || jt_ratio(rise, limit) < jt_threshold(c->settings, JT_MEMORY_GROWTH_ABOVE)
                : rise < GROWTH_WITHOUT_LIMIT || rise < growth.from)
            continue;
        int64_t left_ms = limit > 0 ? jt_scale(jt_max(limit - growth.to, 0), growth.over_ms, rise) : JT_UNKNOWN;
        d->severity = limit > 0 ? JT_WARNING : JT_INFO;
        d->share = c->running && limit > 0;
        JT_SAY(d, "Memory use on %s grew steadily from %s to %s.", node->host, jt_format_size(growth.from).text,
               jt_format_size(growth.to).text);
        if (left_ms > 0)
            JT_SAY(d, " At that pace it %s the limit of %s in another %s.", c->running ? "reaches" : "would reach",
                   jt_format_size(limit).text, jt_format_duration(left_ms).text);
        jt_evidence(d, "from_bytes", (double)growth.from);
        jt_evidence(d, "to_bytes", (double)growth.to);
        jt_evidence(d, "bytes_per_second", round(jt_ratio(rise, growth.over_ms) * 1000));
        jt_evidence(d, "limit_bytes", jt_ratio(limit, 1));
        jt_evidence(d, "seconds_to_limit", jt_ratio(left_ms, JT_SECOND));
        JT_ADVISE(d, "Look for a leak.%s", limit > 0 ? " " : "");
        if (limit > 0)
            advise_more(c, d, "If the growth is meant, ask for more",
                        jt_memory_with_margin(jt_max(projected, c->run->use.memory_node_peak_bytes)));
        return true;
    }
    return false;
}

bool jt_rule_memory_near_limit(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    for (const struct jt_node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        /* An APU's device allocations escape the limit, so they are no sign of being near it. */
        struct jt_slices slices = jt_case_slices(c, node);
        int64_t peak = jt_walk_peak(JT_WALK(&slices, JT_MEMORY_NEED)), limit = limit_of(c, node);
        if (!(jt_ratio(peak, limit) >= jt_threshold(c->settings, JT_MEMORY_NEAR_LIMIT_ABOVE)))
            continue;
        if (has_whole_nodes(c)) /* filling them is good use */
            return false;
        JT_SAY(d, "The job needed %s of its %s%s.", jt_format_size(peak).text, jt_format_size(limit).text,
               per_node(c));
        jt_evidence(d, "node_peak_bytes", (double)peak);
        jt_evidence(d, "limit_bytes", (double)limit);
        int64_t need = jt_add(run->use.memory_node_peak_bytes, run->detail->counters.swap_peak_bytes);
        advise_more(c, d, "A slightly larger case would be killed. Leave more room",
                    jt_max(jt_memory_with_margin(need), limit));
        return true;
    }
    return false;
}

/* On the dominant basis, memory that is held costs hours. */
static double share_saved(const struct jt_case *c, int64_t node_bytes)
{
    const struct jt_run *run = c->run;
    bool priced = false;
    for (size_t i = 0; i < run->charge.part_count; i++)
        priced |= jt_text_equal(run->charge.parts[i].basis, jt_basis_names[JT_BASIS_DOMINANT]);
    if (!priced)
        return 0;
    struct jt_sched_record smaller = run->record; /* borrows its texts */
    struct jt_strings hosts = { 0 };
    struct jt_charge charge;
    smaller.memory_bytes = jt_scale(node_bytes, jt_request_held(run).nodes, 1);
    for (size_t i = 0; i < run->node_count; i++)
        jt_strings_push(&hosts, jt_strdup(run->nodes[i].host));
    jt_charge_work_out(&charge, &smaller, &hosts, jt_case_rates(c), NULL);
    double share = 1 - jt_ratio(charge.charged_us, run->charge.charged_us);
    jt_charge_free(&charge);
    jt_strings_free(&hosts);
    return share;
}

bool jt_rule_memory_overrequest(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    bool polled = run->use.memory_stated;
    /* A job that is still going, or was stopped, may not have reached its peak. */
    if (!c->completed || jt_run_ran_out_of_memory(run) ||
        (!polled && !(run->detail &&
                      jt_ratio(run->detail->counters.memory_covered_ms, run->use.held_ms) >= JT_LEAST_COVERAGE)))
        return false;
    struct jt_request request = jt_request_held(run);
    struct jt_memory_need need = jt_memory_need_of(run);
    int64_t held = request.memory_bytes,
            peak = polled ? run->use.memory_peak_bytes : run->use.memory_node_peak_bytes;
    double below = jt_threshold(c->settings, JT_MEMORY_OVERREQUEST_BELOW);
    bool certain = jt_ratio(need.sure, held) < below;
    int64_t basis = polled ? jt_add(peak, peak) : certain ? need.sure : need.likely;
    if (!(jt_ratio(basis, held) < below) ||
        (double)(held - basis) < jt_threshold(c->settings, JT_MEMORY_OVERREQUEST_SPARE))
        return false;
    request.memory_bytes = polled ? jt_request_fitting(run).memory_bytes : jt_memory_with_margin(basis);
    /* The scheduler does not see what an APU's GPU takes from the same memory. */
    if (request.memory_bytes >= held || may_have_whole_nodes(c) ||
        (jt_case_on_apu(c) && (polled || !jt_known(run->use.gpu_memory_peak_bytes))))
        return false;
    d->severity = certain ? JT_WARNING : JT_INFO;
    d->share = share_saved(c, request.memory_bytes);
    JT_SAY(d, "The job held %s%s and %s %s.", jt_format_size(held).text, per_node(c),
           polled ? "the scheduler saw it use" : "needed", jt_format_size(peak).text);
    if (!certain)
        JT_SAY(d, polled ? " It only polls, so a spike cannot be ruled out."
                         : " A brief spike between samples cannot be ruled out.");
    jt_evidence(d, "held_bytes", (double)held);
    jt_evidence(d, polled ? "polled_peak_bytes" : "node_peak_bytes", (double)peak);
    jt_evidence(d, "upper_bound_bytes", jt_ratio(need.sure, 1));
    jt_advise(d, c, certain ? "Ask for less" : "Try one run with less", request, JT_ASK_MEMORY);
    return true;
}
