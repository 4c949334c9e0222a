#include "reports/documents/job_findings.h"

#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/findings/findings.h"
#include "reports/documents/job_array.h"
#include "reports/render/values.h"

struct kind {
    const char *id;
    const json_t *worst; /* the one with the most at stake */
    const struct jt_run *worst_run;
    double hours;
    size_t runs;
};

/* What suits one task may kill another, so advice on size must fit them all. NULL if the finding does not hold for
 * the array. */
static char *advice_for_array(const struct kind *kind, const struct jt_array_sizes *sizes)
{
    const struct jt_finding_kind *about = jt_finding_kind(kind->id);
    if (!about || !about->resizes)
        return jt_strdup(jt_text_at(kind->worst, "advice"));
    const struct jt_request *fitting = &sizes->fitting, *held = &sizes->held;
    bool less = about->resizes == JT_ASK_TIME ? fitting->time_ms < held->time_ms
                                              : fitting->memory_bytes < held->memory_bytes;
    bool changes = jt_request_changes(fitting, held) & about->resizes;
    if (about->overrequest && !(changes && less))
        return NULL;
    char *request = changes ? jt_array_request(sizes) : NULL;
    const char *lead = sizes->ran_out   ? "Some tasks ran out, and what they needed is not known. Try"
                       : sizes->stopped ? "This fits every task that completed"
                                        : "This fits every task";
    char *advice = request ? jt_format("%s: %s", lead, request)
                           : jt_format("For such tasks alone. %s", jt_text_at(kind->worst, "advice"));
    free(request);
    return advice;
}

/* Built anew, since the database reorders keys. */
static json_t *finding_of(const struct kind *kind, size_t count, const char *advice)
{
    const char *message = jt_text_at(kind->worst, "message");
    const json_t *evidence = json_object_get(kind->worst, "evidence");
    char *placed = count > 1
                       ? jt_format("In %zu of %zu runs%s %s: %s", kind->runs, count,
                                   kind->runs > 1 ? ", such as" : ",", kind->worst_run->record.job_id, message)
                       : NULL;
    /* clang-format off */
    json_t *json = json_pack("{ss ss? ss? ss so so ss? sI}",
        "id", kind->id,
        "severity", jt_text_at(kind->worst, "severity"),
        "message", placed ? placed : message,
        "advice", advice,
        "at_stake_hours", jt_json_number(round(kind->hours * 1e6) / 1e6),
        "evidence", evidence ? json_deep_copy(evidence) : json_object(),
        "link", jt_text_at(kind->worst, "link"),
        "runs", (json_int_t)kind->runs);
    /* clang-format on */
    free(placed);
    return json;
}

json_t *jt_job_findings(const struct jt_run *const *runs, size_t count)
{
    struct kind *kinds = NULL;
    size_t kind_count = 0;
    for (size_t r = 0; r < count; r++)
        for (size_t i = 0; i < json_array_size(runs[r]->findings); i++) {
            const json_t *finding = json_array_get(runs[r]->findings, i);
            const char *id = jt_text_at(finding, "id");
            double hours = jt_number_at(finding, "at_stake_hours");
            size_t k = 0;
            while (k < kind_count && !jt_text_equal(kinds[k].id, id))
                k++;
            struct kind *kind = k < kind_count ? &kinds[k] : JT_PUSH(kinds, kind_count);
            if (!kind->runs || hours > jt_number_at(kind->worst, "at_stake_hours"))
                *kind = (struct kind){ id, finding, runs[r], kind->hours, kind->runs };
            kind->hours += hours;
            kind->runs++;
        }
    struct jt_array_sizes sizes;
    bool array = kind_count && jt_array_sizes(&sizes, runs, count);
    json_t *findings = json_array();
    for (size_t k = 0; k < kind_count; k++) {
        char *advice =
            array ? advice_for_array(&kinds[k], &sizes) : jt_strdup(jt_text_at(kinds[k].worst, "advice"));
        if (advice)
            jt_findings_insert(findings, finding_of(&kinds[k], count, advice));
        free(advice);
    }
    free(kinds);
    return findings;
}
