#include "model/findings/findings.h"

#include <errno.h>

#include "model/findings/rule.h"

/* In the order in which they are tried: a cause comes before its symptoms. */
#define FINDINGS(ROW) \
    ROW(silent_node) \
    ROW(out_of_memory) \
    ROW(idle_gpu_now) \
    ROW(cpu_job_on_apu) \
    ROW(stalled) \
    ROW(idle_node) \
    ROW(idle_gpu) \
    ROW(gpu_idle_tail) \
    ROW(throttled) \
    ROW(oversubscribed) \
    ROW(metadata_heavy) \
    ROW(io_bound) \
    ROW(imbalance) \
    ROW(low_gpu) \
    ROW(serial_job) \
    ROW(low_cpu) \
    ROW(memory_growth) \
    ROW(memory_near_limit) \
    ROW(memory_overrequest) \
    ROW(timeout) \
    ROW(time_overrequest)

#define DECLARE(name) extern const struct jt_finding jt_finding_##name;
#define ADDRESS(name) &jt_finding_##name,
FINDINGS(DECLARE)
const struct jt_finding *const jt_findings[] = { FINDINGS(ADDRESS) NULL };
_Static_assert(JT_COUNT(jt_findings) <= JT_FINDINGS_MAX, "raise JT_FINDINGS_MAX");

const char *const jt_severity_names[] = { "info", "warning", "critical" };

/* A row without a headline is a second rule for a finding that another row declares. */
const struct jt_finding *jt_finding_named(const char *id)
{
    for (size_t i = 0; jt_findings[i]; i++)
        if (jt_findings[i]->headline && jt_text_equal(jt_findings[i]->id, id))
            return jt_findings[i];
    return NULL;
}

void jt_finding_ids(const char *ids[JT_FINDINGS_MAX])
{
    size_t count = 0;
    for (size_t i = 0; jt_findings[i]; i++)
        if (jt_findings[i]->headline)
            ids[count++] = jt_findings[i]->id;
    ids[count] = NULL;
}

int jt_finding_check_id(const char *id, struct jt_error *err)
{
    if (jt_finding_named(id))
        return 0;
    struct jt_nearest nearest = { .typed = id };
    for (size_t i = 0; jt_findings[i]; i++)
        jt_nearest_offer(&nearest, jt_findings[i]->id);
    jt_fail(err, EINVAL, "there is no finding \"%.60s\"", id);
    if (nearest.best)
        return jt_hint(err, "Did you mean \"%s\"?", nearest.best);
    return jt_hint(
        err, "Use an id such as idle_gpu, low_cpu or out_of_memory. They are listed in docs/users/findings.md.");
}

struct jt_raised jt_raised_at(const json_t *findings, size_t place)
{
    const json_t *json = json_array_get(findings, place);
    struct jt_raised raised = {
        .id = jt_row_text(json, "id"),
        .message = jt_row_text(json, "message"),
        .advice = jt_row_text(json, "advice"),
        .hours = json_number_value(json_object_get(json, "at_stake_hours")),
        .evidence = json_object_get(json, "evidence"),
        .change = json_object_get(json, "change"),
    };
    const char *severity = jt_row_text(json, "severity");
    for (enum jt_severity level = JT_INFO; level <= JT_CRITICAL; level++)
        if (jt_text_equal(severity, jt_severity_names[level]))
            raised.severity = level;
    return raised;
}

static bool goes_before(struct jt_raised a, struct jt_raised b)
{
    return a.hours != b.hours ? a.hours > b.hours : a.severity > b.severity;
}

bool jt_findings_have(const json_t *findings, const char *id)
{
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (jt_text_equal(jt_raised_at(findings, i).id, id))
            return true;
    return false;
}

static int by_text(const void *a, const void *b)
{
    return jt_text_compare(*(const char *const *)a, *(const char *const *)b);
}

char *jt_findings_ids(const json_t *findings)
{
    const char *ids[JT_FINDINGS_MAX + 2] = { "" }; /* the empty texts at both ends give the outer commas */
    size_t count = MIN(json_array_size(findings), JT_FINDINGS_MAX - 1);
    if (!count)
        return g_strdup("");
    for (size_t i = 0; i < count; i++)
        ids[i + 1] = jt_row_text(json_array_get(findings, i), "id");
    qsort(ids + 1, count, sizeof *ids, by_text);
    ids[count + 1] = "";
    return g_strjoinv(",", (char **)ids);
}

void jt_findings_drop(json_t *findings, const char *id)
{
    for (size_t i = json_array_size(findings); i-- > 0;)
        if (jt_text_equal(jt_raised_at(findings, i).id, id))
            json_array_remove(findings, i);
}

void jt_findings_drop_overrequests(json_t *findings)
{
    for (size_t i = json_array_size(findings); i-- > 0;)
        if (jt_finding_named(jt_raised_at(findings, i).id)->overrequest)
            json_array_remove(findings, i);
}

static enum jt_needs needs_met(const struct jt_run *run, const struct jt_policy *policy)
{
    if (run->record.elapsed_ms < policy->findings_after_ms || jt_text_equal(run->record.state, "suspended"))
        return JT_NEEDS_ANY_RUN;
    if (!run->detail)
        return JT_NEEDS_LONG_RUN;
    return jt_use_coverage(&run->use) >= JT_LEAST_COVERAGE ? JT_NEEDS_COVERAGE : JT_NEEDS_SAMPLES;
}

/* Uses up the draft. */
static void insert(json_t *findings, const struct jt_run *run, const char *id, struct jt_draft *draft)
{
    double share = fmin(fmax(draft->share, 0), 1);
    double hours = round(share * (double)jt_or(run->charge.charged_us, 0) / JT_US_PER_HOUR * 1e6) / 1e6;
    struct jt_raised raised = { .hours = hours, .severity = draft->severity };
    size_t place = 0;
    while (place < json_array_size(findings) && !goes_before(raised, jt_raised_at(findings, place)))
        place++;
    g_autofree char *message = jt_buffer_take(&draft->message);
    g_autofree char *advice = jt_buffer_take(&draft->advice);
    json_t *json = json_pack("{ss ss ss ss sf so so*}", "id", id, "severity", jt_severity_names[draft->severity],
                             "message", message, "advice", advice, "at_stake_hours", hours, "evidence",
                             draft->evidence ? draft->evidence : json_object(), "change", draft->change);
    json_array_insert_new(findings, place, json);
}

json_t *jt_findings_raise(const struct jt_run *run, const struct jt_policy *policy)
{
    struct jt_case c = {
        .run = run,
        .policy = policy,
        .rates = jt_rate_book_at(policy->rates, run->record.started_at),
        .dialect = jt_dialect_of(run),
        .running = !jt_known(run->record.ended_at),
        .completed = jt_text_equal(run->record.state, "completed"),
    };
    enum jt_needs met = needs_met(run, policy);
    if (met >= JT_NEEDS_SAMPLES)
        jt_case_watch_gpus(&c);
    json_t *findings = NULL;
    unsigned explained = 0;
    for (size_t i = 0; jt_findings[i]; i++) {
        const struct jt_finding *finding = jt_findings[i];
        if (!finding->rule || policy->off[i] || finding->needs > met || finding->explains & explained)
            continue;
        struct jt_draft draft = { .severity = JT_WARNING };
        if (!finding->rule(&c, &draft))
            continue;
        explained |= finding->explains | draft.explains;
        if (!findings)
            findings = json_array();
        insert(findings, run, finding->id, &draft);
    }
    free(c.gpus);
    return findings;
}
