/* allocations.h: documents about grants and accounts, and their text. A document is NULL on failure. An account
 * that the viewer may not see looks like one that nobody has heard of. */
#pragma once

#include "accounting/read/balances.h"
#include "reports/questions/query.h"

/* Each takes the parameter "account". The first three are of all accounts without it. */
extern const struct jt_query jt_grants_query, jt_accounts_query, jt_balances_query;
extern const struct jt_query jt_allocation_statement_query;
/* Whether a job that will cost this much may be submitted. */
extern const struct jt_query jt_allocation_check_query;
extern const struct jt_option jt_allocation_account_options[], jt_allocation_period_options[],
    jt_allocation_statement_options[], jt_allocation_check_options[];

/* The document of jt_balances_query. account may be NULL. */
json_t *jt_allocation_balances(struct jt_db *db, const struct jt_viewer *viewer, const char *account,
                               struct jt_error *err);
/* Whether the viewer may see an account's grants and balance, or -1. */
int jt_sees_funds(struct jt_db *db, const struct jt_viewer *viewer, const char *account, struct jt_error *err);
/* The parameter "account", for a query that needs it; or NULL. */
const char *jt_account_asked(const struct jt_question *question, struct jt_error *err);
/* The value of the flag or parameter `name`, as millionths of a second; unknown if text is NULL. */
int jt_hours_parse(const char *name, const char *text, int64_t *amount_us, struct jt_error *err);

char *jt_grants_text(const json_t *document);
char *jt_accounts_text(const json_t *document);
char *jt_balances_text(const json_t *document);
char *jt_allocation_statement_text(const json_t *document);
char *jt_allocation_check_text(const json_t *document);
