/* detail.h: what only a collector can tell about a run or a node, and SQL never reads. A run that no collector
 * saw has none. Any number may be unknown. */
#pragma once

#include "model/measure/use.h"
#include "record/metrics.h"

struct jt_counters {
    /* The figures that the metric table declares. A node's counters are the run's own only if it was not shared. */
    int64_t of[JT_METRIC_END];
    int64_t sampled_us[JT_METRIC_END]; /* for a share, the time that it is a share of */

    int64_t quota_cpus_ppm; /* of a run whose allocation a quota decides */
    bool io_partial;
    bool io_from_node;           /* some of the use's storage bytes are a whole node's */
    int64_t metadata_operations; /* of nodes that the run had alone */
    int64_t shared_read_bytes, shared_write_bytes, shared_metadata_operations; /* of the other nodes */
    bool network_shared, energy_shared;
    int64_t memory_covered_ms, io_covered_ms, gpu_covered_ms; /* node time, and for the last, device time */
    bool gpus_in_doubt; /* on some node, only the GPUs on which its processes were seen are known to be its own */
    bool left_running;  /* some process outlived the command of `jobtally run` */
    bool end_missed;    /* some node's last reading may be from just before the end */
};
void jt_counters_init(struct jt_counters *counters); /* makes everything unknown */
void jt_counters_add(struct jt_counters *total, const struct jt_counters *part);
double jt_counters_share(const struct jt_counters *counters, enum jt_metric metric); /* NaN if unknown */

/* Raise this when the same samples give other figures, together with SHARED_VERSION in findings/settings.c. Runs
 * that were measured by another version are measured again when they are next derived. */
#define JT_MEASURE_VERSION 2

/* See pattern.h. Times are in milliseconds since 1970. */
#define JT_PATTERN_FIELDS(FIELD) \
    FIELD(ready_ppb, COUNT)     /* the mean number of threads that wanted to run, in billionths */ \
    FIELD(sampled_until, COUNT) /* the last sample in the figures; known only while the run goes on */ \
    /* Of a node. */ \
    FIELD(cpus, COUNT) /* these three are what the collector saw the job hold */ \
    FIELD(cores, COUNT) \
    FIELD(limit_bytes, COUNT) \
    FIELD(need_peak_bytes, COUNT) /* without an APU's device allocations, which escape the limit */ \
    FIELD(grew_from_bytes, COUNT) /* known if the need rose in every part of the run after start-up */ \
    FIELD(grew_to_bytes, COUNT) \
    /* Of a run. */ \
    FIELD(version, COUNT) /* JT_MEASURE_VERSION */ \
    FIELD(on_apu, FLAG) \
    FIELD(has_ranks, FLAG) \
    FIELD(blocked_ppb, COUNT) /* the mean number of threads that waited for storage */ \
    FIELD(parallel_us, COUNT) /* CPU time beyond one core, for a run on one node */ \
    FIELD(pause_from, COUNT)  /* the longest time after some work in which no node worked; unknown if none */ \
    FIELD(pause_ms, COUNT) \
    FIELD(after_pause_ms, COUNT) /* how long all nodes were still sampled after it */ \
    FIELD(active_ms, COUNT)      /* the time in which any node worked; known only with a pause */
struct jt_pattern {
    JT_PATTERN_FIELDS(JT_MEMBER)
};

struct jt_device {
    char *address, *type;
    int64_t index; /* among the job's GPUs on that host */
    int64_t busy_us, watched_us, memory_peak_bytes, memory_bytes, energy_mj;
    int64_t quiet_ms;      /* watched time since it was last busy */
    int64_t watched_until; /* in milliseconds since 1970 */
};

/* A step, a program or a rank. */
struct jt_member {
    char *name; /* NULL for a rank */
    int64_t rank, cpu_us, memory_peak_bytes, oom_kills, exit_code;
};
struct jt_members {
    struct jt_member *items; /* ordered by rank and name, each once */
    size_t count;
};

struct jt_detail {
    char *scheduler;
    struct jt_counters counters;
    struct jt_pattern pattern;
    struct jt_members steps, programs;
    struct jt_members ranks; /* this and the devices only on a node */
    struct jt_device *devices;
    size_t device_count;
};

static inline bool jt_gpus_in_doubt(const struct jt_detail *detail) /* accepts NULL */
{
    return detail && detail->counters.gpus_in_doubt;
}

struct jt_detail *jt_detail_new(void);
void jt_detail_free(struct jt_detail *detail); /* accepts NULL */
/* Adds amounts and keeps the higher peaks. Ranks and devices are added only for the same host, and patterns never.
 * part may be NULL. */
void jt_detail_add(struct jt_detail *total, const struct jt_detail *part, bool same_host);
struct jt_member *jt_members_push(struct jt_members *members); /* everything unknown */
/* After pushes or jt_detail_add, puts the members in order and joins those of one name. Accepts NULL. */
void jt_detail_sort(struct jt_detail *detail);
struct jt_device *jt_detail_push_device(struct jt_detail *detail);

/* The stored form. NULL stands for NULL, both ways, and JSON's null is read as that too. */
json_t *jt_detail_to_json(const struct jt_detail *detail);
int jt_detail_from_json(struct jt_detail **detail, const json_t *json, struct jt_error *err);
