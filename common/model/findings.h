/* findings.h: what to change about a run. Missing data never causes a finding. */
#pragma once

#include "common/model/run.h"

/* Raise this whenever a rule changes: ingest then works out the stored findings again. */
#define JT_FINDINGS_VERSION 1

/* An array of { id, severity, message, advice, at_stake_hours }, the most at stake first. */
json_t *jt_findings(const struct jt_run *run, int64_t shortest_run_ms);
/* Adds a finding to such an array, in its place. Takes over the reference. */
void jt_findings_insert(json_t *findings, json_t *finding);
int jt_finding_check_id(const char *id, struct jt_error *err);
