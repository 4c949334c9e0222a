/* meter.h: what the readers of all devices share: the way from a kernel file, through a raw counter, to a job's
 * total. Counters, meters and retries start as { 0 }. */
#pragma once

#include <sys/types.h>

#include "lib/base/number.h"
#include "lib/base/thread.h"
#include "record/recorder.h"

#define JT_FRESH 200 /* ms; a reading this young serves every job that asks */
#define JT_WRAP_32 (INT64_C(1) << 32)

/* A kernel file that is read again and again. It stays open, and is opened anew after an error. */
struct jt_kept_file {
    char *path;
    int fd;
};

struct jt_kept_file jt_kept_file(char *owned_path);
void jt_kept_file_free(struct jt_kept_file *file);

ssize_t jt_kept_file_peek(struct jt_kept_file *file, void *bytes, size_t size); /* one read; -1 with errno */
int64_t jt_kept_file_number(struct jt_kept_file *file);                         /* or unknown, with errno */
int jt_kept_file_text(struct jt_kept_file *file, struct jt_buffer *out);        /* all of it; -1 with errno */

/* Word number `place`, from 0, of the line that starts here. Unknown unless it is a number below 2^63. */
int64_t jt_line_number(const char *line, int place);

/* A counter as a device keeps it: it may wrap, or be reset. */
struct jt_counter {
    int64_t last, at;
    bool set;
};
/* How far it has moved since the last call. It wraps at `range`, or never if that is 0. Unknown the first time,
 * after a reset, and if the move is more than the device can do. An unknown `raw` changes nothing. */
int64_t jt_counter_step(struct jt_counter *counter, int64_t raw, int64_t range, int64_t most_per_second,
                        int64_t now);

/* The node's sum of such steps. It only grows. */
struct jt_meter {
    int64_t total, readings;
};
void jt_meter_add(struct jt_meter *meter, int64_t step); /* ignores an unknown step */
/* What the meter has gained since `seen`, which is brought up to date. Unknown if it was not read since. */
int64_t jt_meter_take(const struct jt_meter *meter, struct jt_meter *seen);

/* A job's column, which carries on from the last point in `earlier`. */
struct jt_share {
    struct jt_meter seen;
    int64_t sum;
    enum jt_metric metric;
    unsigned device;
};
struct jt_share jt_share_begin(const struct jt_meter *meter, const struct jt_series *earlier, enum jt_metric metric,
                               unsigned device);
void jt_share_note(struct jt_share *share, int64_t step, struct jt_recorder *recorder);

/* A failing source is tried less and less often: after 2 s, 4 s ... and at last once an hour. */
struct jt_retry {
    int64_t at, pause;
};
void jt_retry_later(struct jt_retry *retry, int64_t now);
