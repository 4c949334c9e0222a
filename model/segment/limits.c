#include "model/segment/limits.h"

#include <errno.h>
#include <inttypes.h>

#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/segment/segment.h"

/* The bytes of memory that each thing takes, rounded up. tests/fuzz/job_fuzz.c checks them against the heap. */
enum {
    PER_HOST = 16384,       /* its node, as a struct and as JSON */
    PER_OBSERVATION = 6144, /* it may become a run of its own */
    PER_GPU = 4096,
    PER_COLUMN = 128,
    PER_NAMED_COLUMN = 1536, /* a step or program of the node and of the run */
    PER_SAMPLE = 56,         /* three gauges are added up over hosts at every instant */
    PER_EVENT_BYTE = 4,
    PER_LARGEST_EVENT_BYTE = 8, /* its names are copied into the run and its rows */
    PER_DAY = 768,              /* the rows of usage and of the ledger */
    PER_WINDOW = 384,           /* a segment */
    PER_WINDOW_AND_COLUMN = 4,
    /* These count only for the observation that is in use. */
    PER_DECODED_SAMPLE = 160,
    PER_DECODED_VALUE = 2,
    PER_OPEN_COLUMN = 256, /* in a segment's directory */
};
enum { DAYS_MAX = 3661 }; /* a longer run is not charged, and so has no days */

static int64_t values_of(const struct jt_observation_size *size)
{
    return size->samples * size->columns;
}

static int64_t held_bytes_of(const struct jt_observation_size *size)
{
    int64_t span = size->last_at - size->first_at;
    int64_t days = jt_min(span / JT_DAY, DAYS_MAX);
    int64_t windows = jt_min(span / JT_SEGMENT_WINDOW, size->samples);
    int64_t bytes = PER_OBSERVATION + size->first_of_host * PER_HOST + size->gpus * PER_GPU;
    bytes += size->columns * PER_COLUMN + size->named_columns * PER_NAMED_COLUMN;
    bytes += size->samples * PER_SAMPLE + size->segment_bytes;
    bytes += size->event_bytes * PER_EVENT_BYTE + size->largest_event * PER_LARGEST_EVENT_BYTE;
    return bytes + days * PER_DAY + windows * (PER_WINDOW + size->columns * PER_WINDOW_AND_COLUMN);
}

static int64_t decoded_bytes_of(const struct jt_observation_size *size)
{
    return size->samples * PER_DECODED_SAMPLE + values_of(size) * PER_DECODED_VALUE +
           size->segment_columns * PER_OPEN_COLUMN;
}

void jt_job_size_grow(struct jt_job_size *job, const struct jt_observation_size *before,
                      const struct jt_observation_size *after)
{
    job->values += values_of(after) - (before ? values_of(before) : 0);
    job->held_bytes += held_bytes_of(after) - (before ? held_bytes_of(before) : 0);
    job->decoded_bytes = jt_max(job->decoded_bytes, decoded_bytes_of(after));
    job->columns = jt_max(job->columns, after->columns);
    job->gpus = jt_max(job->gpus, after->gpus);
}

int64_t jt_job_memory(const struct jt_job_size *job)
{
    return job->held_bytes + job->decoded_bytes;
}

const struct jt_limits *jt_limits_of(bool self)
{
    static const struct jt_limits self_run = {
        .whose = "a run of \"jobtally run\"",
        .records = JT_MILLION,
        .bytes = 256 * JT_MIB,
        .values = 128 * JT_MILLION,
        .columns = 2048,
        .gpus = 64,
        .memory = 96 * JT_MIB, /* with a batch or a step of compaction beside it, ingest stays under 200 MB */
    };
    static const struct jt_limits schedulers_job = {
        .whose = "a scheduler's job",
        .records = 250 * JT_MILLION,
        .bytes = 64 * JT_GIB,
        .values = 32000 * JT_MILLION,
        .columns = 8192,
        .gpus = 256,
        .memory = 32 * JT_GIB,
    };
    return self ? &self_run : &schedulers_job;
}

static int too_many(const struct jt_limits *limits, int64_t most, const char *what, struct jt_error *err)
{
    return jt_fail(err, E2BIG, "it has more than %" PRId64 " %s, the limit for %s", most, what, limits->whose);
}

int jt_limits_check(const struct jt_limits *limits, const struct jt_job_size *job, struct jt_error *err)
{
    if (job->columns > limits->columns)
        return too_many(limits, limits->columns, "columns in one observation", err);
    if (job->gpus > limits->gpus)
        return too_many(limits, limits->gpus, "GPUs in one observation", err);
    if (job->records > limits->records)
        return too_many(limits, limits->records, "records", err);
    if (job->bytes > limits->bytes)
        return too_many(limits, limits->bytes / JT_MIB, "MiB of records", err);
    if (job->values > limits->values)
        return too_many(limits, limits->values, "values", err);
    if (jt_job_memory(job) > limits->memory)
        return jt_fail(err, E2BIG, "its hosts, events and samples need more than %s of memory, the limit for %s",
                       jt_format_size(limits->memory).text, limits->whose);
    return 0;
}
