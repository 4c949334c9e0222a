/* metrics.h: the table of what is measured. Its rows are in metrics.def. A metric that cannot be read has no
 * column. */
#pragma once

#include "lib/base/number.h"

enum jt_metric {
#define METRIC(number, id, ...) id = (number),
#include "record/metrics.def"
#undef METRIC
    JT_METRIC_END /* one past the last number; the first is 1 */
};

/* What a metric has one column for. */
enum jt_metric_scope {
    JT_PER_JOB = 1,     /* on one host */
    JT_PER_THREAD,      /* the device number is the kernel's CPU number */
    JT_PER_STEP,        /* ... a place in the event's `steps` */
    JT_PER_PROGRAM,     /* ... a place in the event's `programs` */
    JT_PER_GPU,         /* ... a place in the event's `gpu_addresses` */
    JT_PER_NODE,        /* this and those below count the whole node, whichever job caused it */
    JT_PER_FILE_SYSTEM, /* the device number is a jt_file_system */
    JT_PER_NETWORK,     /* ... a jt_network */
};
enum jt_file_system { JT_GPFS, JT_LUSTRE, JT_NFS, JT_FILE_SYSTEMS };
enum jt_network { JT_INFINIBAND, JT_ETHERNET, JT_NETWORKS }; /* the first stands for all RDMA */

/* What downsampling keeps of a metric. If any figure reads it interval by interval, it must keep all. */
enum jt_downsampling {
    JT_KEEP_ALL,
    JT_KEEP_TOTAL,  /* a counter's value every five minutes, and wherever a run begins or ends */
    JT_KEEP_HOURLY, /* the same, but every hour */
};

/* How a run's samples become one figure. */
enum jt_reduction {
    JT_NO_FIGURE,
    JT_TOTAL, /* a counter's rise, added over devices, nodes and runs */
    JT_PEAK,  /* a job's gauge at its highest, on any one node */
    JT_SHARE, /* a counter of time, over the time for which it was sampled */
};

struct jt_metric_row {
    enum jt_metric_scope scope;
    enum { JT_COUNTER = 1, JT_GAUGE } kind; /* a counter starts at 0 with what is observed, and never falls */
    enum { JT_ITEMS = 1, JT_BYTES, JT_MICROSECONDS, JT_MILLIJOULES } unit;
    const char *name; /* in `jobtally-collector --once` */
    const char *help;

    int64_t round_to; /* a counter is shipped as a multiple of this, until its last two samples */
    enum jt_downsampling downsample;
    bool process_io;      /* the collector adds it up from /proc/PID/io */
    bool shared_by_ranks; /* all ranks on a host read the same value, so it counts once */
    struct {
        enum jt_reduction reduce;
        const char *stored; /* its key in the column `detail`, which must never change */
        const char *group;  /* of a job's JSON, if it is shown: cpu, memory, gpu, io, network or energy */
        const char *key;    /* in that group, where time is in seconds and energy in joules */
    } figure;
    const char *series; /* its key in the series document, if any. A counter is a rate there. */
    struct jt_metric_chart {
        unsigned place; /* on the job's page, from 1. A second metric may join with only this and a legend. */
        const char *title, *axis, *legend;
        const char *apu_title; /* if the metric means something else on an APU */
        const char *limit;     /* where a node's JSON has the limit to draw */
        bool main;             /* drawn even if it is all zero, and as a heat map too */
        enum jt_metric unless; /* not drawn if this better measure is there */
    } chart;
};
extern const struct jt_metric_row jt_metrics[JT_METRIC_END];

/* For a number from a record. A metric of a later release gets a row of zeros. */
static inline const struct jt_metric_row *jt_metric_row(unsigned number)
{
    return &jt_metrics[number < JT_METRIC_END ? number : 0];
}

static inline bool jt_is_gauge(unsigned metric)
{
    return jt_metric_row(metric)->kind == JT_GAUGE;
}

static inline bool jt_is_of_node(unsigned metric)
{
    return jt_metric_row(metric)->scope >= JT_PER_NODE;
}

/* How many columns add up to a node's value; 0 if they are numbered by thread, step, program or GPU. */
unsigned jt_metric_columns(unsigned metric);

/* The size of this union is one more than the highest number of a metric per job. */
union jt_job_metric_numbers {
#define METRIC(number, id, scope, ...) char of_##id[(scope) == JT_PER_JOB ? (number) + 1 : 1];
#include "record/metrics.def"
#undef METRIC
};
enum { JT_SAMPLE_SLOTS = sizeof(union jt_job_metric_numbers) };

/* One reading of the metrics per job, indexed by metric. */
struct jt_sample {
    int64_t of[JT_SAMPLE_SLOTS];
};
struct jt_sample jt_sample_unknown(void);
void jt_sample_add(struct jt_sample *sum, const struct jt_sample *part);
void jt_sample_raise(struct jt_sample *highest, const struct jt_sample *seen);
