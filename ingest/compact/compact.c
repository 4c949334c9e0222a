#include "ingest/compact/compact.h"

#include <errno.h>

#include "ingest/compact/downsampling.h"
#include "ingest/compact/merge.h"
#include "lib/base/number.h"
#include "lib/base/signals.h"
#include "lib/base/units.h"

extern const char jt_sql_compaction_state[];

#define LOOK_EVERY (10 * JT_SECOND)
#define LONGEST_WAIT (10 * JT_SECOND) /* of jt_compact_all, for a transaction that still uses a partition */
/* A partition of this size is closed early. A command leaves less behind, as it may not run again soon. */
#define SERVICE_PART_MAX (2 * JT_GIB)
#define COMMAND_PART_MAX (16 * JT_MIB)

struct options {
    int64_t part_age, part_size; /* the open partition is closed when it reaches either */
    int64_t full_detail;         /* segments older than this are downsampled */
    int64_t last_part;           /* later partitions are not closed */
    bool waits;                  /* for another process's step */
};

enum outcome { FAILED = -1, IDLE, BLOCKED, WORKED };

static struct options options_of(const struct jt_settings *settings, int64_t part_size)
{
    return (struct options){ settings->number[JT_SET_COMPACT_INTERVAL], part_size,
                             settings->number[JT_SET_FULL_DETAIL], INT64_MAX };
}

static bool is_due(const json_t *state, const char *what)
{
    return json_is_true(json_object_get(state, what));
}

/* For a query that gives 1 if it is done, and 0 if it cannot be done now. */
static enum outcome attempt(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    int64_t done = jt_db_number(db, sql, params, err);
    if (done < 0)
        return FAILED;
    return done ? WORKED : BLOCKED;
}

/* Does the first thing that is due and not blocked. */
static enum outcome do_first(struct jt_db *db, const struct options *options, struct jt_error *err)
{
    json_auto_t *rows =
        jt_db_rows(db, jt_sql_compaction_state,
                   JT_PARAMS(JT_NUMBER_PARAM(options->part_age), JT_NUMBER_PARAM(options->part_size),
                             JT_NUMBER_PARAM(options->full_detail)),
                   err);
    const json_t *state = json_array_get(rows, 0);
    if (rows && !state)
        jt_fail(err, EIO, "the table jobtally.compaction has lost its row");
    if (!state)
        return FAILED;
    if (is_due(state, "merge")) {
        int result =
            jt_merge_chunks(db, jt_row_number(state, "merged_part"), jt_row_number(state, "merged_to"), err);
        return result < 0 ? FAILED : WORKED;
    }
    int64_t open_part = jt_row_number(state, "open_part");
    enum outcome outcome = IDLE;
    if (is_due(state, "drop"))
        outcome = attempt(db, "SELECT drop_merged_parts()::integer", JT_NO_PARAMS, err);
    if (outcome != FAILED && outcome != WORKED && is_due(state, "close") && open_part <= options->last_part)
        outcome = attempt(db, "SELECT close_part($1)::integer", JT_PARAMS(JT_NUMBER_PARAM(open_part)), err);
    if (outcome != FAILED && outcome != WORKED && is_due(state, "downsample"))
        outcome = jt_downsample_segments(db, options->full_detail, err) < 0 ? FAILED : WORKED;
    return outcome;
}

static enum outcome step(struct jt_db *db, const struct options *options, struct jt_error *err)
{
    int held = jt_db_begin(db, err) < 0 ? -1 : jt_db_lock(db, JT_LOCK_COMPACTION, options->waits, err);
    enum outcome outcome = held < 0 ? FAILED : BLOCKED;
    if (held > 0)
        outcome = do_first(db, options, err);
    if (jt_db_end(db, outcome, err) >= 0)
        return outcome;
    jt_wrap(err, "cannot compact samples");
    return FAILED;
}

bool jt_compact_step(struct jt_compactor *compactor, struct jt_db *db, const struct jt_settings *settings)
{
    if (jt_monotonic_ms() < compactor->next_at)
        return false;
    struct jt_error err;
    struct options options = options_of(settings, SERVICE_PART_MAX);
    enum outcome outcome = step(db, &options, &err);
    if (outcome == FAILED)
        jt_complain(&compactor->trouble, &err);
    else
        jt_complaint_over(&compactor->trouble, "samples are compacted again");
    if (outcome != WORKED)
        compactor->next_at = jt_monotonic_ms() + jt_min(LOOK_EVERY, options.part_age);
    return outcome == WORKED;
}

/* A command closes no partition that is opened later, so that it ends however fast chunks come. */
#define OPEN_PART "SELECT open_part FROM compaction"

void jt_compact_due(struct jt_db *db, const struct jt_settings *settings)
{
    struct jt_error err;
    struct options options = options_of(settings, COMMAND_PART_MAX);
    options.last_part = jt_db_number(db, OPEN_PART, JT_NO_PARAMS, &err);
    enum outcome outcome = options.last_part < 0 ? FAILED : WORKED;
    while (outcome == WORKED)
        outcome = step(db, &options, &err);
    if (outcome == FAILED)
        jt_log_error(&err);
}

int jt_compact_all(struct jt_db *db, const struct jt_settings *settings, int stop_fd, struct jt_error *err)
{
    struct options options = options_of(settings, 0);
    options.waits = true;
    options.last_part = jt_db_number(db, OPEN_PART, JT_NO_PARAMS, err);
    enum outcome outcome = options.last_part < 0 ? FAILED : WORKED;
    int64_t worked_at = 0;
    while (outcome == WORKED || (outcome == BLOCKED && jt_monotonic_ms() - worked_at < LONGEST_WAIT)) {
        if (outcome == WORKED)
            worked_at = jt_monotonic_ms();
        if (jt_readable_within(stop_fd, outcome == BLOCKED ? 250 : 0))
            return jt_fail(err, EINTR, "stopped before the end; run it again to go on");
        outcome = step(db, &options, err);
    }
    if (outcome != BLOCKED)
        return outcome == FAILED ? -1 : 0;
    jt_fail(err, EBUSY, "a long transaction, such as a dump, an export or an import, still uses the chunks");
    return jt_hint(err, "Nothing is lost. Run this again when it has ended, or leave the rest to the service.");
}
