/* rate_limit.h: limits on each caller's requests, so that no caller can take the whole server. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

struct jt_rate_limit;
struct jt_caller;

/* rate is in requests a second, for each caller. At most waiting_max requests of all callers wait, since each holds
 * a connection. */
struct jt_rate_limit *jt_rate_limit_new(int64_t rate, unsigned waiting_max);
void jt_rate_limit_free(struct jt_rate_limit *limit);

/* For what is counted only after it has been done: the first fails with EDQUOT while the label is past the rate. */
int jt_rate_limit_check(struct jt_rate_limit *limit, const char *label, struct jt_error *err);
void jt_rate_limit_count(struct jt_rate_limit *limit, const char *label);

/* Counts a request against its caller's rate, and waits while the caller has too many requests running. If it must
 * wait, it calls before_waiting first. NULL, with EDQUOT, for a refusal. */
struct jt_caller *jt_caller_enter(struct jt_rate_limit *limit, const char *label, int64_t wait_ms,
                                  void (*before_waiting)(void *), void *context, struct jt_error *err);
/* Makes the request a long task, such as an export or an audit, or fails with EDQUOT. */
int jt_caller_begin_long(struct jt_rate_limit *limit, struct jt_caller *caller, bool is_admin,
                         struct jt_error *err);
void jt_caller_leave(struct jt_rate_limit *limit, struct jt_caller *caller, bool was_long);
