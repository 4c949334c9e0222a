/* callers.h: each caller's share of the service, so that none can crowd the others out. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

enum {
    JT_BURST_SECONDS = 10,   /* of the rate, which a caller may save up */
    JT_CALLER_AT_WORK = 4,   /* requests being answered */
    JT_CALLER_WAITING = 128, /* and in line for that */
    JT_CALLER_LONG_TASKS = 2,
    JT_LONG_TASKS = 4, /* exports and audits, of all callers */
};

struct jt_callers *jt_callers_new(int64_t rate);
void jt_callers_free(struct jt_callers *callers);

/* Counts a request against the rate, and waits for its turn. If there is a wait, `before_waiting` is called first.
 * NULL, with EDQUOT, for a refusal. */
struct jt_caller *jt_caller_enter(struct jt_callers *callers, const char *label, int64_t wait_ms,
                                  void (*before_waiting)(void *), void *context, struct jt_error *err);
/* Makes the request a long task, or fails with EDQUOT. */
int jt_caller_begin_long(struct jt_callers *callers, struct jt_caller *caller, struct jt_error *err);
void jt_caller_leave(struct jt_callers *callers, struct jt_caller *caller, bool was_long);
