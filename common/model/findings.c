#include "common/model/findings.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/memory.h"
#include "common/number.h"
#include "common/units.h"

#define LEAST_COVERAGE 0.8
#define LOW_CPU 0.65
#define VERY_LOW_CPU 0.3
#define LOW_MEMORY 0.5
#define LEAST_SPARE_MEMORY JT_GIB
#define MEMORY_MARGIN 1.2

struct finding {
    const char *severity;
    struct jt_buffer message, advice;
    double share; /* of the charge that is at stake */
};

static bool idle_gpu(const struct jt_run *run, struct finding *f)
{
    int64_t idle = run->use.gpus_idle, held = jt_max(run->said.gpus, run->use.gpus_measured);
    if (idle <= 0)
        return false;
    f->severity = idle == held ? "critical" : "warning";
    f->share = jt_ratio(idle, held);
    if (held == 1)
        jt_buffer_puts(&f->message, "The job's GPU was never busy.");
    else
        jt_buffer_printf(&f->message, "%" PRId64 " of the job's %" PRId64 " GPUs %s never busy.", idle, held,
                         idle == 1 ? "was" : "were");
    if (idle == held)
        jt_buffer_puts(&f->advice, "Check that the program is built and set up for GPUs, or run it on CPU nodes.");
    else
        jt_buffer_printf(&f->advice, "Start one task per GPU, or ask for fewer: #SBATCH --gpus=%" PRId64,
                         held - idle);
    return true;
}

static bool low_cpu(const struct jt_run *run, struct finding *f)
{
    double efficiency = jt_use_cpu_efficiency(&run->use), cores = 0, cpus = (double)run->said.cpus;
    bool has_gpus = run->said.gpus > 0; /* a GPU job may well leave its cores idle */
    for (size_t i = 0; i < run->node_count; i++) {
        has_gpus |= run->nodes[i].gpus > 0;
        cores += jt_ratio(run->nodes[i].cores_ppm, JT_MILLION);
    }
    if (!(efficiency < LOW_CPU) || has_gpus)
        return false;
    double busy = efficiency * cores, enough = ceil(fmax(busy, 1) * cpus / cores - 0.05);
    f->severity = efficiency < VERY_LOW_CPU ? "critical" : "warning";
    f->share = 1 - efficiency;
    jt_buffer_printf(&f->message, "On average %s of %s %s busy (%s).",
                     jt_format_number(round(busy * 100) / 100).text, jt_format_number(cores).text,
                     cores == 1 ? "core was" : "cores were", jt_format_percent(efficiency).text);
    if (!(enough < cpus))
        jt_buffer_puts(&f->advice, "The job mostly waited. Look for slow I/O, sleeps or idle time in the script.");
    else if (*run->owner)
        jt_buffer_printf(&f->advice, "Run more threads or ranks, or reserve only %.0f CPU%s.", enough,
                         enough == 1 ? "" : "s");
    else if (run->node_count > 1)
        jt_buffer_printf(&f->advice, "Check that tasks run on every node, or ask for about %.0f CPUs in all.",
                         enough);
    else if (enough > 1)
        jt_buffer_printf(&f->advice, "Run more threads or tasks, or ask for about %.0f CPUs.", enough);
    else
        jt_buffer_puts(&f->advice,
                       "Run more threads or tasks, or ask for one CPU: #SBATCH --ntasks=1 --cpus-per-task=1");
    return true;
}

/* In the units that sbatch takes, rounded up. */
static void advise_memory(struct jt_buffer *advice, const struct jt_run *run, int64_t basis)
{
    double mib = fmax(ceil((double)basis * MEMORY_MARGIN / (100 * JT_MIB)), 1) * 100;
    jt_buffer_puts(advice, *run->owner ? "Reserve less: --mem=" : "Ask for less: #SBATCH --mem=");
    if (mib < 4096)
        jt_buffer_printf(advice, "%.0fM", mib);
    else
        jt_buffer_printf(advice, "%.0fG", ceil(mib / 1024));
}

static bool memory_overrequest(const struct jt_run *run, struct finding *f)
{
    /* A job that is still going, or was stopped, may not have reached its peak. */
    if (!jt_text_equal(run->said.state, "completed") || run->use.memory_partial || run->use.memory_stated ||
        !run->node_count)
        return false;
    int64_t held = INT64_MAX, bound = 0, without_cache = 0;
    for (const struct jt_node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        const struct jt_use *use = &node->use;
        if (!jt_known(node->memory_bytes) || (node->whole_node && !*run->owner))
            return false;
        held = jt_min(held, node->memory_bytes);
        bound = jt_max(bound, jt_or(use->memory_bound_bytes, INT64_MAX));
        without_cache =
            jt_max(without_cache, jt_max(use->memory_peak_bytes, jt_or(use->memory_bound_bytes, 0) -
                                                                     jt_or(use->memory_cache_peak_bytes, 0)));
    }
    bool certain = jt_ratio(bound, held) < LOW_MEMORY;
    int64_t basis = certain ? bound : without_cache;
    if (!(jt_ratio(basis, held) < LOW_MEMORY) || held - basis < LEAST_SPARE_MEMORY)
        return false;
    f->severity = certain ? "warning" : "info";
    jt_buffer_printf(&f->message, "The job held %s%s and needed %s.", jt_format_size(held).text,
                     run->node_count > 1 ? " per node" : "", jt_format_size(run->use.memory_node_peak_bytes).text);
    if (!certain)
        jt_buffer_puts(&f->message, " A brief spike between samples cannot be ruled out.");
    advise_memory(&f->advice, run, basis);
    return true;
}

static const struct rule {
    const char *id;
    bool (*applies)(const struct jt_run *run, struct finding *finding);
} rules[] = {
    { "idle_gpu", idle_gpu },
    { "low_cpu", low_cpu },
    { "memory_overrequest", memory_overrequest },
};

static double at_stake(const json_t *finding)
{
    return json_number_value(json_object_get(finding, "at_stake_hours"));
}

void jt_findings_insert(json_t *findings, json_t *finding)
{
    size_t place = 0;
    while (place < json_array_size(findings) && at_stake(json_array_get(findings, place)) >= at_stake(finding))
        place++;
    json_array_insert_new(findings, place, finding);
}

json_t *jt_findings(const struct jt_run *run, int64_t shortest_run_ms)
{
    json_t *findings = json_array();
    if (run->said.elapsed_ms < shortest_run_ms || jt_text_equal(run->said.state, "suspended") ||
        !(jt_use_coverage(&run->use) >= LEAST_COVERAGE))
        return findings;
    for (size_t i = 0; i < JT_COUNT(rules); i++) {
        struct finding f = { 0 };
        if (rules[i].applies(run, &f)) {
            double hours = round(f.share * (double)jt_or(run->charge.charged_us, 0) / JT_US_PER_HOUR * 1e6) / 1e6;
            jt_findings_insert(findings,
                               json_pack("{ss ss ss ss sf}", "id", rules[i].id, "severity", f.severity, "message",
                                         f.message.data, "advice", f.advice.data, "at_stake_hours", hours));
        }
        jt_buffer_free(&f.message);
        jt_buffer_free(&f.advice);
    }
    return findings;
}

int jt_finding_check_id(const char *id, struct jt_error *err)
{
    struct jt_buffer known = { 0 };
    bool found = false;
    for (size_t i = 0; i < JT_COUNT(rules); i++) {
        found |= strcmp(id, rules[i].id) == 0;
        jt_buffer_printf(&known, "%s%s", i ? ", " : "", rules[i].id);
    }
    if (!found) {
        jt_fail(err, EINVAL, "there is no finding \"%s\"", id);
        jt_hint(err, "Use one of: %s.", known.data);
    }
    jt_buffer_free(&known);
    return found ? 0 : -1;
}
