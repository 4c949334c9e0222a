/* findings.h: what to change about a run. Missing data never causes a finding. docs/findings.md has the rules. */
#pragma once

#include "model/run/policy.h"
#include "model/run/run.h"

/* An array of { id, severity, message, advice, at_stake_hours, evidence }, with a link where the site gives one;
 * the most at stake first. NULL if there are none. slices are the run's, ordered by host. */
json_t *jt_findings(const struct jt_run *run, const struct jt_slices *slices, const struct jt_policy *policy);
/* Adds a finding to such an array, in its place. Takes over the reference. */
void jt_findings_insert(json_t *findings, json_t *finding);
bool jt_findings_have(const json_t *findings, const char *id); /* accepts NULL */
/* For a run that carries on from another: it may have done only the rest of the work, so it cannot show that less
 * memory or time would do. Accepts NULL. */
void jt_findings_drop_overrequests(json_t *findings);
int jt_finding_check_id(const char *id, struct jt_error *err);

struct jt_finding_kind {
    const char *headline; /* a clause, such as "GPUs sat idle" */
    unsigned resizes;     /* the JT_ASK_ bits of what its advice may set */
    bool overrequest;     /* it says only that less would do */
};
const struct jt_finding_kind *jt_finding_kind(const char *id); /* NULL for an id that this release does not know */
