/* ledger_check.h: what one job key's runs owe, set against the net of its ledger entries. */
#pragma once

#include "model/run/run.h"

/* balances starts as an empty object. days are the run's, from jt_run_days. */
void jt_balances_owe(json_t *balances, const struct jt_run *run, const json_t *days);
/* key is a row of audit_books.sql. Adds an item for each run whose entries are not what it owes. */
void jt_balances_check(json_t *balances, const json_t *key, json_t *report);
