/* fleet.h: a seeded cluster that does not exist. plan.c schedules its runs, load.c makes up what they do, play.c
 * feeds that to the collector's own recorder, and sink.c delivers the records. The same options give the same
 * bytes. Times are milliseconds. One thread. */
#pragma once

#include <stdio.h>

#include "lib/program/settings.h"
#include "record/recorder.h"

struct jt_range {
    int64_t least, most;
};

struct jt_fleet_options {
    int64_t seed, nodes, apu_percent, start, span;
    int64_t jobs_per_day; /* 0 keeps every node busy */
    struct jt_range job_nodes, job_length;
    int64_t half_percent, reboot_percent, job_ids, skew;
    int64_t skip, stop;  /* only what is sent between these times after the start is delivered */
    int64_t part, parts; /* only of the nodes whose number leaves this remainder */
    int64_t speed;
    bool gated;
    const char *file, *spool, *kafka, *collector, *jobcomp, *jobcomp_topic, *truth;
    struct jt_settings *settings;
};

struct jt_fleet_totals {
    int64_t cpu_us, read_bytes, write_bytes, energy_mj, gpu_busy_us, gpu_watched_us;
    int64_t node_peak_bytes, summed_peak_bytes;
    int64_t gpus;
    double gpu_loads; /* the sum of their mean utilizations */
};

struct jt_fleet_run {
    uint64_t seed;
    int64_t id, submit, start, end; /* in whole seconds, as a scheduler has them */
    unsigned user, node_count, *nodes;
    bool apu;
    enum { JT_WHOLE_NODES, JT_FIRST_HALF, JT_SECOND_HALF } share;
    int64_t shared_until;
    bool node_fails;                     /* its first node reboots, which ends the run */
    struct jt_fleet_totals actual, sent; /* they differ by what a reboot took with it */
    int64_t unsent_ms;
};

struct jt_fleet_node {
    char host[16];
    bool apu;
    int64_t uptime, clock_error; /* at the start */
    struct jt_fleet_run **runs;  /* in order of start */
    size_t run_count;
};

struct jt_fleet {
    const struct jt_fleet_options *options;
    struct jt_fleet_node *nodes;
    struct jt_fleet_run **runs; /* in order of end */
    size_t run_count;
    int64_t values, messages, bytes, job_records; /* delivered */
};

enum { JT_FLEET_GPUS = 2, JT_FLEET_THREADS_MAX = 96, JT_FLEET_METRICS = JT_NODE_ENERGY + 1 };

/* One run on one node. */
struct jt_fleet_load {
    const struct jt_fleet_run *run;
    uint64_t dice;
    unsigned first_cpu, cpus, gpus;
    int64_t began, at, burst_period, threads_cpu_us;
    double cpu_level, gpu_level, memory, memory_noise, read_rate, write_rate, network_rate, drift;
    int64_t of[JT_FLEET_METRICS][JT_FLEET_GPUS], thread_us[JT_FLEET_THREADS_MAX], need_peak;
    struct jt_fleet_totals totals;
};

/* splitmix64 */
static inline uint64_t jt_dice_roll(uint64_t *dice)
{
    uint64_t z = *dice += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

static inline double jt_dice_between(uint64_t *dice, double least, double most)
{
    return least + (most - least) * (double)(jt_dice_roll(dice) >> 11) * 0x1p-53;
}

static inline int64_t jt_dice_below(uint64_t *dice, int64_t limit)
{
    return (int64_t)(jt_dice_roll(dice) % (uint64_t)limit);
}

/* Each order of magnitude is as likely as the next. */
double jt_dice_spread(uint64_t *dice, double least, double most);

void jt_fleet_plan(struct jt_fleet *fleet);
void jt_fleet_free(struct jt_fleet *fleet);
unsigned jt_fleet_cpus(const struct jt_fleet_run *run); /* on each of its nodes, two to a core */
unsigned jt_fleet_gpus(const struct jt_fleet_run *run);
int64_t jt_fleet_memory(const struct jt_fleet_run *run);

void jt_fleet_load_begin(struct jt_fleet_load *load, const struct jt_fleet_run *run, uint64_t dice, int64_t at);
void jt_fleet_load_describe(const struct jt_fleet_load *load, struct jt_event *facts);
/* With `slow`, also for what a collector reads only at every sixth sample. */
void jt_fleet_load_advance(struct jt_fleet_load *load, int64_t at, bool slow);
/* Its own energy as a collector tells it before the job's end: each counter in whole joules. */
int64_t jt_fleet_load_whole_joules(const struct jt_fleet_load *load);
void jt_fleet_load_note(const struct jt_fleet_load *load, bool slow, struct jt_recorder *recorder);

/* The clocks that the recorder is compiled to read here; see make/fleet.mk. */
int64_t jt_fleet_monotonic_ms(void);
int64_t jt_fleet_now_ms(void);

struct jt_fleet_sink;
/* Raises *from to where a killed collector had got. NULL on failure. */
struct jt_fleet_sink *jt_fleet_sink_open(const struct jt_fleet_options *options, int64_t *from,
                                         struct jt_error *err);
/* Both first wait until that time has come, and leave the buffer empty. */
int jt_fleet_sink_records(struct jt_fleet_sink *sink, int64_t at, const char *host, struct jt_buffer *records,
                          struct jt_error *err);
int jt_fleet_sink_job(struct jt_fleet_sink *sink, int64_t at, struct jt_buffer *line, struct jt_error *err);
int jt_fleet_sink_finish(struct jt_fleet_sink *sink, struct jt_error *err);
void jt_fleet_sink_close(struct jt_fleet_sink *sink); /* accepts NULL */

int jt_fleet_play(struct jt_fleet *fleet, struct jt_error *err);

/* One line of JSON each: as Slurm's jobcomp/kafka writes a run, and what is true of it. */
void jt_fleet_write_jobcomp(const struct jt_fleet *fleet, const struct jt_fleet_run *run, struct jt_buffer *line);
void jt_fleet_write_truth(const struct jt_fleet *fleet, const struct jt_fleet_run *run, FILE *out);
