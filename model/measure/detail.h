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
    bool end_missed; /* some node's last reading may be from just before the end */
};
void jt_counters_init(struct jt_counters *counters); /* makes everything unknown */
void jt_counters_add(struct jt_counters *total, const struct jt_counters *part);
double jt_counters_share(const struct jt_counters *counters, enum jt_metric metric); /* NaN if unknown */

struct jt_device {
    char *address, *type;
    int64_t index; /* among the job's GPUs on that host */
    int64_t busy_us, watched_us, memory_peak_bytes, memory_bytes, energy_mj;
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
    struct jt_members steps, programs;
    struct jt_members ranks; /* this and the devices only on a node */
    struct jt_device *devices;
    size_t device_count;
};

struct jt_detail *jt_detail_new(void);
void jt_detail_free(struct jt_detail *detail); /* accepts NULL */
/* Adds amounts and keeps the higher peaks. Ranks and devices are added only for the same host. part may be NULL. */
void jt_detail_add(struct jt_detail *total, const struct jt_detail *part, bool same_host);
struct jt_member *jt_members_push(struct jt_members *members); /* everything unknown */
void jt_members_sort(struct jt_members *members);              /* restores their order after pushes */
struct jt_device *jt_detail_push_device(struct jt_detail *detail);

/* The stored form. NULL stands for NULL, both ways, and JSON's null is read as that too. */
json_t *jt_detail_to_json(const struct jt_detail *detail);
int jt_detail_from_json(struct jt_detail **detail, const json_t *json, struct jt_error *err);
