#include "ingest/refund.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/db/rows.h"
#include "common/number.h"
#include "common/text.h"
#include "common/times.h"

extern const char jt_sql_find_refundable[], jt_sql_post_refund[];

static int check_one_run(const json_t *runs, const struct jt_refund *refund, struct jt_error *err)
{
    const json_t *latest = json_array_get(runs, 0);
    if (!latest) {
        jt_fail(err, ENOENT, "no finished run of job %s is in the ledger", refund->id);
        return jt_hint(err, "Name an array's task as 123_4, and a heterogeneous job's component as 123+0.");
    }
    for (size_t i = 1; i < json_array_size(runs); i++) {
        const json_t *other = json_array_get(runs, i);
        if (!jt_text_equal(jt_row_text(latest, "cluster"), jt_row_text(other, "cluster")) ||
            !jt_text_equal(jt_row_text(latest, "owner"), jt_row_text(other, "owner"))) {
            jt_fail(err, EINVAL, "several clusters or users have a job %s", refund->id);
            return jt_hint(err, "Say which with --cluster or --user.");
        }
    }
    if (json_array_size(runs) == 1 || jt_known(refund->at))
        return 0;
    jt_fail(err, EINVAL, "job %s has %zu runs", refund->id, json_array_size(runs));
    return jt_hint(err, "Say which by its start; the latest is --at %s", jt_row_text(latest, "started_at"));
}

static int post(struct jt_db *db, const json_t *run, const struct jt_refund *refund, int64_t *amount,
                struct jt_error *err)
{
    int64_t left = json_integer_value(json_object_get(run, "left_us")), posted = 0;
    *amount = jt_or(refund->amount_us, left);
    if (left <= 0)
        return jt_fail(err, ERANGE, "job %s has no charge left to refund", refund->id);
    if (*amount > left) {
        int64_t millionths = left / (JT_HOUR / JT_SECOND);
        jt_fail(err, ERANGE, "job %s has only %" PRId64 ".%06" PRId64 " charged hours left to refund", refund->id,
                millionths / JT_MILLION, millionths % JT_MILLION);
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
    for (size_t i = 0; i < json_array_size(rows); i++)
        posted += json_integer_value(json_array_get(rows, i));
    json_decref(rows);
    return posted == *amount ? 0 : jt_fail(err, EAGAIN, "job %s changed meanwhile; try again", refund->id);
}

int64_t jt_refund_post(struct jt_db *db, const struct jt_refund *refund, struct jt_error *err)
{
    if (jt_db_begin(db, err) < 0)
        return -1;
    json_t *runs = NULL;
    int64_t amount = 0;
    struct jt_short_text at = jt_time_format(jt_max(refund->at, 0));
    /* Refunds take turns, so each sees those before it. */
    if (jt_db_script(db, "SELECT pg_advisory_xact_lock(hashtext('jobtally refund'))", err) == 0)
        runs = jt_db_rows(db, jt_sql_find_refundable,
                          JT_PARAMS(refund->id, refund->raw ? "true" : "false", refund->cluster, refund->user,
                                    jt_known(refund->at) ? at.text : NULL),
                          err);
    int result = runs && check_one_run(runs, refund, err) == 0
                     ? post(db, json_array_get(runs, 0), refund, &amount, err)
                     : -1;
    json_decref(runs);
    return jt_db_end(db, result, err) < 0 ? -1 : amount;
}
