/* finding.h: what declares a finding. */
#pragma once

#include "model/findings/policy.h"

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
    bool (*rule)(const struct jt_case *c, struct jt_draft *draft); /* returns whether the finding applies */
};
