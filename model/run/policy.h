/* policy.h: what a site has decided about charges and findings. */
#pragma once

#include "lib/program/settings.h"
#include "model/charge/rates.h"

/* Raise this whenever a rule changes: ingest then works out the stored findings again. */
#define JT_FINDINGS_VERSION 3

struct jt_policy {
    const struct jt_rate_book *rates;
    int64_t findings_after_ms;
    const struct jt_finding_settings *findings; /* NULL for the defaults */
    /* Stands for the rules and their settings, and fits 31 bits. Stored findings of any other version are stale.
     * 0 means JT_FINDINGS_VERSION, which is also what the default settings give. */
    int64_t findings_version;
};

/* Borrows rates and settings. */
void jt_policy_init(struct jt_policy *policy, const struct jt_rate_book *rates, const struct jt_settings *settings);
