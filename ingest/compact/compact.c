#include "ingest/compact/compact.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "ingest/compact/parts.h"
#include "lib/base/number.h"
#include "lib/base/signals.h"
#include "lib/base/times.h"
#include "lib/base/units.h"
#include "lib/db/rows.h"

extern const char jt_sql_compaction_state[];

#define LOOK_EVERY (10 * JT_SECOND)
#define PATIENCE (10 * JT_SECOND) /* of jt_compact_all, with those who hold up a partition */
/* A backlog or an import brings many hours in one. A command leaves less behind, since its next call may be far
 * off. */
#define SERVICE_PART_MAX (2 * JT_GIB)
#define COMMAND_PART_MAX (16 * JT_MIB)

struct terms {
    int64_t part_age, part_size, full_detail;
    int64_t last_part; /* later ones are not closed */
    bool waits;        /* for another process's step */
};

enum outcome { FAILED = -1, IDLE, HELD_UP, WORKED };

static struct terms terms_of(const struct jt_settings *settings, int64_t part_size)
{
    return (struct terms){ settings->number[JT_SET_COMPACT_INTERVAL], part_size,
                           settings->number[JT_SET_FULL_DETAIL], INT64_MAX };
}

static struct jt_short_text text_of(int64_t number)
{
    struct jt_short_text text;
    snprintf(text.text, sizeof text.text, "%" PRId64, number);
    return text;
}

static json_t *read_state(struct jt_db *db, const struct terms *terms, struct jt_error *err)
{
    struct jt_short_text age = text_of(terms->part_age), size = text_of(terms->part_size),
                         detail = text_of(terms->full_detail);
    json_t *rows = jt_db_rows(db, jt_sql_compaction_state, JT_PARAMS(age.text, size.text, detail.text), err);
    json_t *state = json_incref(json_array_get(rows, 0));
    if (rows && !state)
        jt_fail(err, EIO, "the table jobtally.compaction has lost its row");
    json_decref(rows);
    return state;
}

static bool is_due(const json_t *state, const char *what)
{
    return json_is_true(json_object_get(state, what));
}

/* For a query that gives 1 for done and 0 for not now. */
static enum outcome attempt(struct jt_db *db, const char *sql, struct jt_params params, struct jt_error *err)
{
    int64_t done = jt_db_number(db, sql, params, err);
    return done < 0 ? FAILED : done ? WORKED : HELD_UP;
}

/* Whatever is held up lets the next thing go first. */
static enum outcome do_first(struct jt_db *db, const struct terms *terms, const json_t *state, struct jt_error *err)
{
    int64_t open_part = jt_row_number(state, "open_part");
    enum outcome outcome = IDLE;
    if (is_due(state, "merge"))
        return jt_merge_chunks(db, jt_row_number(state, "merged_part"), jt_row_number(state, "merged_to"), err) < 0
                   ? FAILED
                   : WORKED;
    if (is_due(state, "drop"))
        outcome = attempt(db, "SELECT drop_merged_parts()::integer", JT_NO_PARAMS, err);
    if (outcome != FAILED && outcome != WORKED && is_due(state, "close") && open_part <= terms->last_part)
        outcome = attempt(db, "SELECT close_part($1)::integer", JT_PARAMS(text_of(open_part).text), err);
    if (outcome != FAILED && outcome != WORKED && is_due(state, "downsample"))
        outcome = jt_downsample_segments(db, terms->full_detail, err) < 0 ? FAILED : WORKED;
    return outcome;
}

static enum outcome step(struct jt_db *db, const struct terms *terms, struct jt_error *err)
{
    /* The lock's numbers spell "jobt" and mean "compaction". */
    const char *lock = terms->waits ? "SELECT 1 FROM pg_advisory_xact_lock(1785684596, 61)"
                                    : "SELECT pg_try_advisory_xact_lock(1785684596, 61)::integer";
    enum outcome outcome = jt_db_begin(db, err) < 0 ? FAILED : attempt(db, lock, JT_NO_PARAMS, err);
    if (outcome == WORKED) {
        json_t *state = read_state(db, terms, err);
        outcome = state ? do_first(db, terms, state, err) : FAILED;
        json_decref(state);
    }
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
    struct terms terms = terms_of(settings, SERVICE_PART_MAX);
    enum outcome outcome = step(db, &terms, &err);
    if (outcome == FAILED)
        jt_complain(&compactor->trouble, &err);
    else
        jt_complaint_over(&compactor->trouble, "samples are compacted again");
    if (outcome != WORKED)
        compactor->next_at = jt_monotonic_ms() + jt_min(LOOK_EVERY, terms.part_age);
    return outcome == WORKED;
}

/* So that a command ends, however fast chunks come. */
static int stop_at_open_part(struct jt_db *db, struct terms *terms, struct jt_error *err)
{
    terms->last_part = jt_db_number(db, "SELECT open_part FROM compaction", JT_NO_PARAMS, err);
    return terms->last_part < 0 ? -1 : 0;
}

void jt_compact_due(struct jt_db *db, const struct jt_settings *settings)
{
    struct jt_error err;
    struct terms terms = terms_of(settings, COMMAND_PART_MAX);
    enum outcome outcome = stop_at_open_part(db, &terms, &err) < 0 ? FAILED : WORKED;
    while (outcome == WORKED)
        outcome = step(db, &terms, &err);
    if (outcome == FAILED)
        jt_log_error(&err);
}

int jt_compact_all(struct jt_db *db, const struct jt_settings *settings, int stop_fd, struct jt_error *err)
{
    struct terms terms = terms_of(settings, 0);
    terms.waits = true;
    enum outcome outcome = stop_at_open_part(db, &terms, err) < 0 ? FAILED : WORKED;
    for (int64_t worked_at = 0;
         outcome == WORKED || (outcome == HELD_UP && jt_monotonic_ms() - worked_at < PATIENCE);) {
        if (outcome == WORKED)
            worked_at = jt_monotonic_ms();
        if (jt_readable_within(stop_fd, outcome == HELD_UP ? 250 : 0))
            return jt_fail(err, EINTR, "stopped before the end; run it again to go on");
        outcome = step(db, &terms, err);
    }
    if (outcome != HELD_UP)
        return outcome == FAILED ? -1 : 0;
    jt_fail(err, EBUSY, "a long transaction, such as a dump, an export or an import, still uses the chunks");
    return jt_hint(err, "Nothing is lost. Run this again when it has ended, or leave the rest to the service.");
}
