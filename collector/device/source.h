/* source.h: a file system, network or energy counter of the whole node. A kind is one file and one row in node.c.
 */
#pragma once

#include "collector/device/kept_file.h"
#include "collector/device/meter.h"
#include "lib/base/log.h"
#include "lib/program/settings.h"

enum { JT_IN, JT_OUT, JT_OPERATIONS, JT_SOURCE_METERS };
#define JT_MOST_BYTES (400000 * JT_MILLION) /* a second, for one port or mount; more is a fault of the counter */
#define JT_MOST_OPERATIONS (5 * JT_MILLION)

/* A mount, a port's direction or an energy zone. */
struct jt_part {
    char *name;
    struct jt_kept_file file;
    bool seen;
    struct jt_counter counters[8];
    struct jt_part_rule { /* for a file that holds one number */
        int meter;
        int64_t unit, range, most_per_second;
    } rule;
};

struct jt_source {
    const struct jt_source_kind *kind;
    const struct jt_settings *settings;
    struct jt_meter meters[JT_SOURCE_METERS];
    struct jt_part *parts;
    size_t count;
    struct jt_kept_file file;  /* for a kind that has one file for all its parts */
    struct jt_mmpmon *pending; /* GPFS's call that is under way */
    bool present;
    int64_t search_at, read_at; /* read_at is unknown before the first reading */
    int64_t longest_gap;        /* after which a wrap could be missed; or 0 */
    struct jt_retry retry;
    struct jt_complaint complaint;
};

struct jt_source_kind {
    const char *name, *measures;
    enum jt_metric metrics[JT_SOURCE_METERS]; /* 0 where it has none */
    unsigned device;
    int64_t per_unit; /* of the meters, in one unit of the metrics */
    /* Looks for the source and its parts. If there is none, -1, and err says why. */
    int (*find)(struct jt_source *source, struct jt_error *err);
    /* Adds to the meters. 1 means that the answer is still to come: call again, while `pending` is set. */
    int (*read)(struct jt_source *source, int64_t now, struct jt_error *err);
};
extern const struct jt_source_kind jt_gpfs, jt_lustre, jt_nfs, jt_infiniband, jt_ethernet, jt_rapl;

/* The part of that name, which is added if it is new, and marked as seen. It holds until the next call. */
struct jt_part *jt_source_part(struct jt_source *source, const char *name);
/* The part that is this file. */
struct jt_part *jt_source_file(struct jt_source *source, char *owned_path);
/* Drops the parts that were not seen since the last sweep. */
void jt_source_sweep(struct jt_source *source);
/* The `read` of a kind whose parts each have a rule. It fails if none of them can be read. */
int jt_source_read_numbers(struct jt_source *source, int64_t now, struct jt_error *err);
/* Feeds a file system's 64-bit totals, in the order of the meters, to a part's first counters. */
void jt_source_count(struct jt_source *source, struct jt_part *part, const int64_t *totals, int64_t now);

#define JT_FILE_SYSTEM_KIND(title, number, finder, reader) \
    { \
        .name = (title), .measures = "bytes read and written, metadata operations", \
        .metrics = { JT_NODE_FS_READ, JT_NODE_FS_WRITE, JT_NODE_FS_METADATA }, .device = (number), .per_unit = 1, \
        .find = (finder), .read = (reader) \
    }
