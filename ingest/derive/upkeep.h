/* upkeep.h: keeps the rollups, the indexes and the planner's statistics in step with what is written. Call these
 * functions outside a transaction. */
#pragma once

#include "ingest/derive/balance_cache.h"
#include "lib/db/connection.h"
#include "lib/program/settings.h"

/* The upkeep during one long write, such as an import. Once there is enough to do, it has a thread and a connection
 * of its own. Answers are right without it, so its failures are left for jt_tidy to meet. */
struct jt_upkeep;

struct jt_upkeep *jt_upkeep_begin(const struct jt_settings *settings);
/* Says that so many more job keys are sure to be written. Any thread may call this and the next. */
void jt_upkeep_expect(struct jt_upkeep *upkeep, int64_t keys);
void jt_upkeep_report(struct jt_upkeep *upkeep, int64_t keys_written);
/* Call jt_tidy afterwards. If the program dies first, the next one that calls it does what is left. */
void jt_upkeep_end(struct jt_upkeep *upkeep, struct jt_db *db);

/* Has every run and sum made again by the next jt_derive_all. */
int jt_forget_sums(struct jt_db *db, struct jt_error *err);

/* Leaves the derived tables as readers want them. It is quick if they are so already. */
int jt_tidy(struct jt_db *db, enum jt_cache_effort effort, struct jt_error *err);
