/* findings.h: the list of findings, and those that a run raises. docs/users/findings.md describes them. */
#pragma once

#include "model/findings/finding.h"
#include "model/run/run.h"

/* In the order in which they are tried. NULL ends the list. */
extern const struct jt_finding *const jt_findings[];
const struct jt_finding *jt_finding_named(const char *id); /* NULL for an id that this release does not know */
int jt_finding_check_id(const char *id, struct jt_error *err);
/* Fills ids with each id once, and a NULL after them. */
void jt_finding_ids(const char *ids[JT_FINDINGS_MAX]);

/* What a run stores: an array of { id, severity, message, advice, at_stake_hours, evidence, change } with the most
 * at stake first, or NULL if there are none. */
json_t *jt_findings_raise(const struct jt_run *run, const struct jt_policy *policy);
bool jt_findings_have(const json_t *findings, const char *id); /* accepts NULL */
void jt_findings_drop(json_t *findings, const char *id);
/* Their ids in alphabetical order, as ",low_cpu,timeout,", or "" for none. The caller frees it. Accepts NULL. */
char *jt_findings_ids(const json_t *findings);
/* For a run that carries on from another: it may have done only the rest of the work, so it cannot show that less
 * memory or time would do. Accepts NULL. */
void jt_findings_drop_overrequests(json_t *findings);

/* One item of such an array, from which it borrows. */
struct jt_raised {
    const char *id, *message, *advice;
    enum jt_severity severity;
    double hours; /* at stake */
    const json_t *evidence;
    const json_t *change; /* what its advice sets, for jt_change_apply; may be NULL */
};
struct jt_raised jt_raised_at(const json_t *findings, size_t place);
extern const char *const jt_severity_names[];
