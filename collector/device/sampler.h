/* sampler.h: reads a file system, network or energy counter of the whole node. Each kind has a row in devices.c. */
#pragma once

#include "collector/device/meter.h"
#include "lib/base/log.h"
#include "lib/program/settings.h"

enum { JT_IN, JT_OUT, JT_OPERATIONS, JT_SAMPLER_METERS };
#define JT_MOST_BYTES (400000 * JT_MILLION) /* a second, for one port or mount; more is a fault of the counter */
#define JT_MOST_OPERATIONS (5 * JT_MILLION)

/* A mount, a port's direction or an energy zone. */
struct jt_device_channel {
    char *name;
    struct jt_kept_file file;
    bool seen;
    struct jt_counter counters[8];
    struct jt_device_channel_rule { /* for a file that holds one number */
        int meter;
        int64_t unit, range, most_per_second;
    } rule;
};

struct jt_sampler {
    const struct jt_sampler_kind *kind;
    const struct jt_settings *settings;
    struct jt_meter meters[JT_SAMPLER_METERS];
    struct jt_device_channel *channels;
    size_t count;
    struct jt_kept_file file; /* for a kind that has one file for all its channels */
    void *pending;            /* the kind's own request that is under way, or NULL */
    bool present;
    int64_t search_at, read_at; /* read_at is unknown before the first reading */
    int64_t longest_gap;        /* after which a wrap could be missed; or 0 */
    struct jt_retry retry;
    struct jt_complaint complaint;
};

struct jt_sampler_kind {
    const char *name, *measures;
    enum jt_metric metrics[JT_SAMPLER_METERS]; /* 0 where it has none */
    unsigned device;
    int64_t per_unit; /* of the meters, in one unit of the metrics */
    /* Looks for the sampler and its channels. If there is none, -1, and err says why. */
    int (*find)(struct jt_sampler *sampler, struct jt_error *err);
    /* Adds to the meters. 1 means that the answer is still to come: call again, while `pending` is set. */
    int (*read)(struct jt_sampler *sampler, int64_t now, struct jt_error *err);
    /* Gives up the pending request, unless it is stuck and keep_stuck is set. For a kind that has such requests. */
    void (*cancel)(struct jt_sampler *sampler, bool keep_stuck);
};
extern const struct jt_sampler_kind jt_gpfs, jt_lustre, jt_nfs, jt_infiniband, jt_ethernet, jt_rapl;

/* The channel of that name, which is added if it is new, and marked as seen. It holds until the next call. */
struct jt_device_channel *jt_sampler_channel(struct jt_sampler *sampler, const char *name);
struct jt_device_channel *jt_sampler_file(struct jt_sampler *sampler, char *owned_path); /* the same, by path */
/* A kind's `read`, if each channel is a file with one number. It fails only if none can be read. */
int jt_sampler_read_numbers(struct jt_sampler *sampler, int64_t now, struct jt_error *err);
/* Drops the channels that were not seen since the last sweep. */
void jt_sampler_sweep(struct jt_sampler *sampler);

/* The fields that the kinds of all file systems have in common. */
#define JT_FILE_SYSTEM_KIND \
    .measures = "bytes read and written, metadata operations", \
    .metrics = { JT_NODE_FS_READ, JT_NODE_FS_WRITE, JT_NODE_FS_METADATA }, .per_unit = 1
