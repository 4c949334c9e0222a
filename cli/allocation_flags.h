/* allocation_flags.h: reading the flags that the allocation commands share. EINVAL means wrong usage. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/options.h"
#include "reports/questions/filter.h"

/* Hours, as millionths of a second; unknown if the flag is not given. */
int jt_flag_hours(const struct jt_invocation *call, const char *name, int64_t *amount_us, struct jt_error *err);
/* Fails unless --reason says something. */
int jt_flag_check_reason(const struct jt_invocation *call, struct jt_error *err);
/* These two go by the site's zone. */
int jt_flag_period(const struct jt_invocation *call, struct jt_db *db, struct jt_filter *period,
                   struct jt_error *err);
int jt_flag_moment(const struct jt_invocation *call, struct jt_db *db, const char *name, int64_t *time,
                   struct jt_error *err);
/* What a command returns after one of these has failed. */
int jt_flag_failure(const struct jt_error *err);
