/* finding.h: what declares a finding, and what a site has decided about findings and charges. */
#pragma once

#include "model/charge/rates.h"

enum { JT_FINDINGS_MAX = 64, JT_THRESHOLDS_MAX = 4 /* of one finding */ };
enum jt_severity { JT_INFO, JT_WARNING, JT_CRITICAL };

/* What a finding can explain. Its rule is not tried once an earlier finding has explained any of that. */
enum {
    JT_WHY_CORES = 1, /* idle cores */
    JT_WHY_IDLE_GPUS = 2,
    JT_WHY_GPU_LOAD = 4,
    JT_WHY_MEMORY = 8,
    JT_WHY_TIME = 16,
    JT_WHY_QUEUEING = 32, /* threads that wait for a CPU */
    JT_WHY_STORAGE = 64,
    JT_WHY_STALL = 128,
};

/* What must be known of a run before a rule is tried. Each includes the one before. */
enum jt_needs {
    JT_NEEDS_ANY_RUN,
    JT_NEEDS_LONG_RUN, /* it is long enough to judge, and not suspended now */
    JT_NEEDS_SAMPLES,  /* a collector saw some of it, so it has a detail */
    JT_NEEDS_COVERAGE, /* samples cover most of it */
};

struct jt_threshold {
    const char *key; /* in the section [finding ID] */
    enum { JT_THRESHOLD_SHARE, JT_THRESHOLD_NUMBER, JT_THRESHOLD_DURATION, JT_THRESHOLD_SIZE } kind;
    double default_value; /* a share is at most 1, a duration in milliseconds, and a size in bytes */
};

struct jt_case;
struct jt_draft;

struct jt_finding {
    const char *id;       /* it is stored, so it never changes */
    const char *headline; /* a clause for the verdict, such as "GPUs sat idle" */
    enum jt_needs needs;
    unsigned explains; /* JT_WHY_ bits */
    const struct jt_threshold *thresholds[JT_THRESHOLDS_MAX];
    unsigned resizes; /* the JT_ASK_ bits of what its advice may set */
    bool overrequest; /* it says only that less would do */
    /* Give a new finding version 1, and raise it when the rule changes: ingest then derives stored runs again. */
    int version;
    /* Returns whether the finding applies. NULL for one that is worked out when a report is shown. */
    bool (*rule)(const struct jt_case *c, struct jt_draft *draft);
};

/* jt_policy_init fills it. It borrows the rates. Where it is zero, a finding is on and has its default thresholds.
 */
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
