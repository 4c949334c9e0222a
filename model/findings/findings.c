#include "model/findings/findings.h"

#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/findings/finding_rules.h"

/* What a rule asks of a run before it is tried. Each includes the one before. */
enum ground {
    ANY_RUN,
    LONG_RUN, /* long enough to judge, and not suspended now */
    SEEN,     /* a collector saw some of it */
    COVERED,  /* and samples cover most of it */
};

/* In the order in which they are tried: a cause before its symptoms. */
static const struct rule {
    enum jt_finding finding;
    enum ground ground;
    unsigned subject;
    jt_rule *applies;
} rules[] = {
    { JT_FINDING_OUT_OF_MEMORY, ANY_RUN, JT_WHY_MEMORY, jt_rule_out_of_memory },
    { JT_FINDING_IDLE_GPU, SEEN, JT_WHY_IDLE_GPUS, jt_rule_idle_gpu_now },
    { JT_FINDING_CPU_JOB_ON_APU, COVERED, JT_WHY_IDLE_GPUS, jt_rule_cpu_job_on_apu },
    { JT_FINDING_STALLED, COVERED, JT_WHY_STALL, jt_rule_stalled },
    { JT_FINDING_IDLE_NODE, COVERED, JT_WHY_CORES, jt_rule_idle_node },
    { JT_FINDING_IDLE_GPU, COVERED, JT_WHY_IDLE_GPUS, jt_rule_idle_gpu },
    { JT_FINDING_GPU_IDLE_TAIL, COVERED, JT_WHY_GPU_LOAD, jt_rule_gpu_idle_tail },
    { JT_FINDING_THROTTLED, COVERED, 0, jt_rule_throttled },
    { JT_FINDING_OVERSUBSCRIBED, COVERED, JT_WHY_QUEUEING, jt_rule_oversubscribed },
    { JT_FINDING_METADATA_HEAVY, COVERED, JT_WHY_STORAGE, jt_rule_metadata_heavy },
    { JT_FINDING_IO_BOUND, COVERED, JT_WHY_STORAGE | JT_WHY_CORES | JT_WHY_GPU_LOAD, jt_rule_io_bound },
    { JT_FINDING_IMBALANCE, COVERED, JT_WHY_CORES | JT_WHY_GPU_LOAD, jt_rule_imbalance },
    { JT_FINDING_LOW_GPU, COVERED, JT_WHY_GPU_LOAD, jt_rule_low_gpu },
    { JT_FINDING_SERIAL_JOB, COVERED, JT_WHY_CORES, jt_rule_serial_job },
    { JT_FINDING_LOW_CPU, LONG_RUN, JT_WHY_CORES, jt_rule_low_cpu },
    { JT_FINDING_MEMORY_GROWTH, COVERED, JT_WHY_MEMORY, jt_rule_memory_growth },
    { JT_FINDING_MEMORY_NEAR_LIMIT, SEEN, JT_WHY_MEMORY, jt_rule_memory_near_limit },
    { JT_FINDING_MEMORY_OVERREQUEST, LONG_RUN, JT_WHY_MEMORY, jt_rule_memory_overrequest },
    { JT_FINDING_TIMEOUT, ANY_RUN, JT_WHY_TIME, jt_rule_timeout },
    { JT_FINDING_TIME_OVERREQUEST, LONG_RUN, JT_WHY_TIME, jt_rule_time_overrequest },
};

static const struct jt_finding_kind kinds[JT_FINDING_COUNT] = {
    [JT_FINDING_IDLE_GPU] = { "GPUs sat idle" },
    [JT_FINDING_LOW_GPU] = { "the GPUs had little to do" },
    [JT_FINDING_GPU_IDLE_TAIL] = { "the GPUs sat idle at the end" },
    [JT_FINDING_CPU_JOB_ON_APU] = { "CPU-only work ran on an APU node" },
    [JT_FINDING_IDLE_NODE] = { "nodes sat idle" },
    [JT_FINDING_IMBALANCE] = { "the work was shared unevenly" },
    [JT_FINDING_SERIAL_JOB] = { "only one core worked", JT_ASK_CPUS },
    [JT_FINDING_LOW_CPU] = { "the cores were often idle", JT_ASK_CPUS },
    [JT_FINDING_OVERSUBSCRIBED] = { "threads queued for the CPUs" },
    [JT_FINDING_MEMORY_OVERREQUEST] = { "most of the memory went unused", JT_ASK_MEMORY, true },
    [JT_FINDING_MEMORY_NEAR_LIMIT] = { "memory nearly ran out", JT_ASK_MEMORY },
    [JT_FINDING_MEMORY_GROWTH] = { "memory use kept growing" },
    [JT_FINDING_OUT_OF_MEMORY] = { "it ran out of memory", JT_ASK_MEMORY },
    [JT_FINDING_TIMEOUT] = { "it ran out of time", JT_ASK_TIME },
    [JT_FINDING_TIME_OVERREQUEST] = { "the time limit was far too long", JT_ASK_TIME, true },
    [JT_FINDING_IO_BOUND] = { "it waited for storage" },
    [JT_FINDING_METADATA_HEAVY] = { "it flooded the file system" },
    [JT_FINDING_STALLED] = { "it stood still" },
    [JT_FINDING_THROTTLED] = { "a limit held it back" },
};

const struct jt_finding_kind *jt_finding_kind(const char *id)
{
    struct jt_error unknown;
    enum jt_finding finding = id ? jt_finding_by_id(id, &unknown) : JT_FINDING_COUNT;
    return finding < JT_FINDING_COUNT ? &kinds[finding] : NULL;
}

int jt_finding_check_id(const char *id, struct jt_error *err)
{
    return jt_finding_by_id(id, err) < JT_FINDING_COUNT ? 0 : -1;
}

static const char *const severities[] = {
    [JT_INFO] = "info", [JT_WARNING] = "warning", [JT_CRITICAL] = "critical"
};

static size_t severity_of(const json_t *finding)
{
    size_t level = JT_CRITICAL;
    while (level && !jt_text_equal(json_string_value(json_object_get(finding, "severity")), severities[level]))
        level--;
    return level;
}

static bool goes_before(const json_t *a, const json_t *b)
{
    double left = json_number_value(json_object_get(a, "at_stake_hours"));
    double right = json_number_value(json_object_get(b, "at_stake_hours"));
    return left != right ? left > right : severity_of(a) > severity_of(b);
}

void jt_findings_insert(json_t *findings, json_t *finding)
{
    size_t place = 0;
    while (place < json_array_size(findings) && !goes_before(finding, json_array_get(findings, place)))
        place++;
    json_array_insert_new(findings, place, finding);
}

bool jt_findings_have(const json_t *findings, const char *id)
{
    bool found = false;
    for (size_t i = 0; i < json_array_size(findings); i++)
        found |= jt_text_equal(json_string_value(json_object_get(json_array_get(findings, i), "id")), id);
    return found;
}

void jt_findings_drop_overrequests(json_t *findings)
{
    for (size_t i = json_array_size(findings); i-- > 0;)
        if (jt_finding_kind(json_string_value(json_object_get(json_array_get(findings, i), "id")))->overrequest)
            json_array_remove(findings, i);
}

static enum ground ground_of(const struct jt_run *run, const struct jt_policy *policy)
{
    if (run->record.elapsed_ms < policy->findings_after_ms || jt_text_equal(run->record.state, "suspended"))
        return ANY_RUN;
    if (!run->detail)
        return LONG_RUN;
    return jt_use_coverage(&run->use) >= JT_LEAST_COVERAGE ? COVERED : SEEN;
}

static json_t *finish(const struct jt_case *c, enum jt_finding finding, struct jt_draft *draft)
{
    double share = fmin(fmax(draft->share, 0), 1);
    double hours = round(share * (double)jt_or(c->run->charge.charged_us, 0) / JT_US_PER_HOUR * 1e6) / 1e6;
    json_t *json =
        json_pack("{ss ss ss ss sf so ss*}", "id", jt_finding_ids[finding], "severity", severities[draft->severity],
                  "message", draft->message.data, "advice", draft->advice.data, "at_stake_hours", hours, "evidence",
                  draft->evidence ? draft->evidence : json_object(), "link", c->settings->link[finding]);
    jt_buffer_free(&draft->message);
    jt_buffer_free(&draft->advice);
    return json;
}

json_t *jt_findings(const struct jt_run *run, const struct jt_slices *slices, const struct jt_policy *policy)
{
    static const struct jt_finding_settings defaults;
    struct jt_case c = { run,
                         slices,
                         policy,
                         policy->findings ? policy->findings : &defaults,
                         jt_dialect_of(run),
                         .running = !jt_known(run->record.ended_at),
                         .completed = jt_text_equal(run->record.state, "completed") };
    enum ground ground = ground_of(run, policy);
    json_t *findings = NULL;
    unsigned explained = 0;
    if (ground >= SEEN)
        jt_case_watch_gpus(&c);
    for (const struct rule *rule = rules; rule < rules + JT_COUNT(rules); rule++) {
        if (rule->ground > ground || rule->subject & explained || c.settings->off[rule->finding])
            continue;
        struct jt_draft draft = { .severity = JT_WARNING };
        if (!rule->applies(&c, &draft))
            continue;
        explained |= rule->subject | draft.explains;
        findings = findings ? findings : json_array();
        jt_findings_insert(findings, finish(&c, rule->finding, &draft));
    }
    free(c.gpus);
    return findings;
}
