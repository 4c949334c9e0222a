/* copies.h: when to measure the pages that forked processes have copied from each other. A write to an inherited
 * page takes memory without changing any resident size. Page faults hint at it, but only the expensive reading of
 * proportional sizes tells, so that has a budget of its own here. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts as { 0 }. */
struct jt_copies {
    int64_t debt_us, charged_at;
    int64_t spent_us; /* on all readings so far */
};

/* In bytes. */
struct jt_copy_hints {
    int64_t need, peak; /* as known now, and the highest so far */
    int64_t shared;     /* what is taken to be shared still, and so can be copied */
    int64_t faulted;    /* since the last reading, without making a process larger */
    int64_t just_faulted;
};

/* Whether a reading could raise the peak by enough, and can be afforded. */
bool jt_copies_need_reading(struct jt_copies *copies, struct jt_copy_hints hints);
/* After a reading, which raised the need by `found` bytes. */
void jt_copies_charge(struct jt_copies *copies, int64_t cpu_us, int64_t found);
