#include "accounting/write/refund.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/db/rows.h"

extern const char jt_sql_post_refund[], jt_sql_undo_refunds[];

static int64_t sum_of(const json_t *amounts)
{
    int64_t sum = 0;
    for (size_t i = 0; i < json_array_size(amounts); i++)
        sum += json_integer_value(json_array_get(amounts, i));
    return sum;
}

static int post(struct jt_db *db, const json_t *run, const struct jt_refund *refund, int64_t *amount,
                struct jt_error *err)
{
    int64_t left = json_integer_value(json_object_get(run, "left_us"));
    *amount = jt_or(refund->amount_us, left);
    if (left <= 0)
        return jt_fail(err, ERANGE, "job %s has no charge left to refund", refund->run.id);
    if (*amount > left) {
        int64_t millionths = left / (JT_HOUR / JT_SECOND);
        jt_fail(err, ERANGE, "job %s has only %" PRId64 ".%06" PRId64 " charged hours left to refund",
                refund->run.id, millionths / JT_MILLION, millionths % JT_MILLION);
        return jt_hint(err, "To refund all of that, leave out --hours.");
    }
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, *amount);
    json_t *rows =
        jt_db_rows(db, jt_sql_post_refund,
                   JT_PARAMS(jt_row_text(run, "cluster"), jt_row_text(run, "raw_id"), jt_row_text(run, "owner"),
                             jt_row_text(run, "ordinal"), text, refund->reason, refund->author),
                   err);
    if (!rows)
        return -1;
    int64_t posted = sum_of(rows);
    json_decref(rows);
    return posted == *amount ? 0 : jt_fail(err, EAGAIN, "job %s changed meanwhile; try again", refund->run.id);
}

static int undo(struct jt_db *db, const json_t *run, const struct jt_refund *refund, int64_t *amount,
                struct jt_error *err)
{
    json_t *rows =
        jt_db_rows(db, jt_sql_undo_refunds,
                   JT_PARAMS(jt_row_text(run, "cluster"), jt_row_text(run, "raw_id"), jt_row_text(run, "owner"),
                             jt_row_text(run, "started_at"), refund->reason, refund->author),
                   err);
    if (!rows)
        return -1;
    *amount = sum_of(rows);
    json_decref(rows);
    return *amount ? 0 : jt_fail(err, ERANGE, "job %s has no refund to take back", refund->run.id);
}

int64_t jt_refund_post(struct jt_db *db, const struct jt_refund *refund, struct jt_error *err)
{
    if (jt_db_begin(db, err) < 0)
        return -1;
    json_t *run = NULL;
    int64_t amount = 0;
    /* Refunds take turns, so each sees those before it. */
    if (jt_db_script(db, "SELECT pg_advisory_xact_lock(hashtext('jobtally refund'))", err) == 0)
        run = jt_named_run(db, &refund->run, JT_RUNS_IN_LEDGER, err);
    int result = run ? (refund->undo ? undo : post)(db, run, refund, &amount, err) : -1;
    json_decref(run);
    return jt_db_end(db, result, err) < 0 ? -1 : amount;
}
