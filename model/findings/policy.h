/* policy.h: what a site has decided about charges and findings. jt_policy_init in settings.h fills it. */
#pragma once

#include "model/charge/rates.h"

enum { JT_FINDINGS_MAX = 64, JT_THRESHOLDS_MAX = 4 /* of one finding */ };

/* Borrows the rates, and owns nothing. Where it is zero, a finding is on and has its default thresholds. */
struct jt_policy {
    const struct jt_rate_book *rates;
    int64_t findings_after_ms;
    /* Stands for the rules and their settings, and fits 31 bits. Stored findings of any other version are stale. */
    int64_t findings_version;
    bool off[JT_FINDINGS_MAX]; /* by place in jt_findings */
    struct {
        const struct jt_threshold *threshold;
        double value;
    } changes[JT_FINDINGS_MAX * JT_THRESHOLDS_MAX];
    size_t change_count;
};
