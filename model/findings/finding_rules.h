/* finding_rules.h: what the rules in finding_*.c share. findings.c has their table. */
#pragma once

#include "model/findings/request.h"
#include "model/measure/walk.h"
#include "model/run/policy.h"

/* What a finding can explain. A rule is not tried once an earlier one has explained its subject. */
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

#define JT_LEAST_COVERAGE 0.8

/* One measured GPU. */
struct jt_gpu_story {
    const struct jt_node *node;
    double load;
    int64_t watched_ms;
    int64_t quiet_ms;   /* watched time since it was last busy */
    bool watched_well;  /* for most of the run */
    bool watched_still; /* up to the run's end or present */
};

struct jt_case {
    const struct jt_run *run;
    const struct jt_slices *slices;
    const struct jt_policy *policy;
    const struct jt_finding_settings *settings;
    enum jt_dialect dialect;
    bool running, completed;
    struct jt_gpu_story *gpus;
    size_t gpu_count;
};

struct jt_draft {
    enum { JT_INFO, JT_WARNING, JT_CRITICAL } severity;
    struct jt_buffer message, advice;
    json_t *evidence;
    double share;      /* of the charge that is at stake */
    unsigned explains; /* beyond the rule's own subject */
};

/* Returns whether it applies, and writes to the draft only if so. */
typedef bool jt_rule(const struct jt_case *c, struct jt_draft *draft);
jt_rule jt_rule_idle_gpu_now, jt_rule_idle_gpu, jt_rule_cpu_job_on_apu, jt_rule_gpu_idle_tail, jt_rule_low_gpu;
jt_rule jt_rule_idle_node, jt_rule_imbalance;
jt_rule jt_rule_throttled, jt_rule_oversubscribed, jt_rule_serial_job, jt_rule_low_cpu;
jt_rule jt_rule_out_of_memory, jt_rule_memory_growth, jt_rule_memory_near_limit, jt_rule_memory_overrequest;
jt_rule jt_rule_stalled, jt_rule_timeout, jt_rule_time_overrequest;
jt_rule jt_rule_metadata_heavy, jt_rule_io_bound;

void jt_case_watch_gpus(struct jt_case *c); /* sets gpus, which the caller frees */
struct jt_slices jt_case_slices(const struct jt_case *c, const struct jt_node *node);
const struct jt_rates *jt_case_rates(const struct jt_case *c);
const struct jt_class *jt_case_class(const struct jt_case *c, const char *name); /* or NULL */
bool jt_case_on_apu(const struct jt_case *c);
bool jt_case_may_use_gpus(const struct jt_case *c); /* it holds some, or sits on an APU */
bool jt_case_uses_mpirun(const struct jt_case *c);  /* rather than a scheduler */
double jt_busy_cores(const struct jt_node *node);   /* the mean; NaN if unknown */

/* An unknown figure is left out. */
void jt_evidence(struct jt_draft *draft, const char *key, double figure);
void jt_evidence_text(struct jt_draft *draft, const char *key, const char *text);
/* Ends the advice with "lead: request", or with "lead." where the dialect cannot say it. */
void jt_advise(struct jt_draft *draft, const struct jt_case *c, const char *lead, struct jt_request request,
               unsigned asks);

#define JT_SAY(draft, ...) jt_buffer_printf(&(draft)->message, __VA_ARGS__)
#define JT_ADVISE(draft, ...) jt_buffer_printf(&(draft)->advice, __VA_ARGS__)
#define JT_PERCENT(ratio) jt_format_percent(ratio).text
#define JT_ROUGHLY(number) jt_format_number(round((number)*100) / 100).text
