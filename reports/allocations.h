/* allocations.h: documents about grants and accounts, and their text. A document is NULL on failure. */
#pragma once

#include "common/db/connection.h"
#include "reports/filter.h"

/* In these three, a NULL account means all. */
json_t *jt_allocation_grants(struct jt_db *db, const char *account, struct jt_error *err);
json_t *jt_allocation_accounts(struct jt_db *db, const char *account, struct jt_error *err);
json_t *jt_allocation_balances(struct jt_db *db, const char *account, struct jt_error *err);

/* Only the period's days count. as_of is unknown for now. */
json_t *jt_allocation_statement(struct jt_db *db, const char *account, const struct jt_filter *period,
                                int64_t as_of, struct jt_error *err);
/* Whether a job that will cost this much may be submitted. user may be NULL, and the amounts 0. */
json_t *jt_allocation_check(struct jt_db *db, const char *account, const char *user, int64_t charged_us,
                            int64_t gpu_us, struct jt_error *err);
/* An array of { account, unit, message }: one for each grant that finished runs have overdrawn. */
json_t *jt_allocations_overspent(struct jt_db *db, struct jt_error *err);

char *jt_grants_text(const json_t *document);
char *jt_accounts_text(const json_t *document);
char *jt_balances_text(const json_t *document);
char *jt_allocation_statement_text(const json_t *document);
char *jt_allocation_check_text(const json_t *document);
