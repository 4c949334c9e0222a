#include "accounting/write/site_changes.h"

#include <errno.h>
#include <glib.h>

#include "ingest/derive/deriver.h"
#include "lib/base/hostlist.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/db/rows.h"
#include "lib/db/site.h"
#include "model/run/run.h"

extern const char jt_sql_add_rates[];

struct preview {
    const struct jt_rate_book *book;
    struct jt_rate_effect *effect;
};

static int add_effect(void *context, const json_t *row, struct jt_error *err)
{
    const struct preview *preview = context;
    struct jt_rate_effect *effect = preview->effect;
    struct jt_runs runs = { 0 };
    struct jt_strings hosts = { 0 };
    struct jt_run *run = jt_runs_push(&runs);
    bool failed = jt_run_from_row(run, row, err) < 0 ||
                  (run->record.hosts && jt_hostlist_expand(run->record.hosts, &hosts, err) < 0);
    if (!failed) {
        struct jt_charge charge;
        jt_charge_work_out(&charge, &run->record, &hosts, jt_rate_book_at(preview->book, run->record.started_at),
                           NULL);
        if (charge.charged_us != run->charge.charged_us) {
            effect->runs++;
            effect->hours_before += (double)run->charge.charged_us / JT_US_PER_HOUR;
            effect->hours_after += (double)jt_or(charge.charged_us, 0) / JT_US_PER_HOUR;
        }
        jt_charge_free(&charge);
    }
    jt_strings_free(&hosts);
    jt_runs_free(&runs);
    return failed ? -1 : 0;
}

static int sum_effects(struct jt_db *db, struct preview preview, int64_t from, struct jt_error *err)
{
    return jt_rows_visit(db, "SELECT to_json(run) FROM run WHERE booked AND started_at >= $1",
                         JT_PARAMS(jt_time_format(from).text), add_effect, &preview, err);
}

int jt_rates_preview(struct jt_db *db, const struct jt_rate_change *change, struct jt_rate_effect *effect,
                     struct jt_error *err)
{
    struct jt_rate_book book;
    int result = -1;
    *effect = (struct jt_rate_effect){ 0 };
    jt_rate_book_init(&book);
    if (jt_site_read_rates(db, &book, err) == 0 &&
        jt_rate_book_add(&book, INT32_MAX, change->valid_from, change->name, change->text, err) == 0 &&
        jt_db_begin(db, err) == 0)
        result = jt_db_end(db, sum_effects(db, (struct preview){ &book, effect }, change->valid_from, err), err);
    for (size_t i = 0; i + 1 < book.count; i++)
        if (book.versions[i].valid_from > jt_max(change->valid_from, jt_now_ms()))
            effect->replaced_version = book.versions[i].version;
    jt_rate_book_free(&book);
    return result;
}

static int add_version(struct jt_db *db, const struct jt_rate_change *change, const char *author,
                       struct jt_error *err)
{
    if (jt_derive_pause(db, err) < 0 || jt_derive_reopen(db, change->valid_from, JT_TIME_MAX, err) < 0)
        return -1;
    return (int)jt_db_number(db, jt_sql_add_rates,
                             JT_PARAMS(jt_time_format(change->valid_from).text, change->text, author), err);
}

int jt_rates_store(struct jt_db *db, const struct jt_rate_change *change, const char *author, struct jt_error *err)
{
    return jt_db_begin(db, err) < 0 ? -1 : jt_db_end(db, add_version(db, change, author, err), err);
}

int64_t jt_rates_default_start(struct jt_db *db, struct jt_error *err)
{
    json_t *rows =
        jt_db_rows(db, "SELECT to_json(EXISTS (SELECT FROM run WHERE booked) OR EXISTS (SELECT FROM rate_version))",
                   JT_NO_PARAMS, err);
    /* A whole second, as schedulers count: a job that starts right after the load falls under it. */
    int64_t now = jt_now_ms() / JT_SECOND * JT_SECOND;
    int64_t start = !rows ? JT_UNKNOWN : json_is_true(json_array_get(rows, 0)) ? now : 0;
    json_decref(rows);
    return start;
}

static int change_zone(struct jt_db *db, const char *zone, struct jt_error *err)
{
    /* GLib would also take an offset or a path, which need not mean the same on another host. */
    GTimeZone *local = g_utf8_validate(zone, -1, NULL) ? g_time_zone_new_identifier(zone) : NULL;
    if (local)
        g_time_zone_unref(local);
    int64_t known =
        jt_db_count(db, "SELECT 1 FROM pg_timezone_names WHERE name = $1", JT_PARAMS(local ? zone : NULL), err);
    if (known < 0)
        return -1;
    if (!known) {
        jt_fail(err, EINVAL, "there is no time zone \"%s\"", zone);
        return jt_hint(err, "Use a name from the tz database, such as Europe/Berlin or UTC.");
    }
    if (jt_derive_pause(db, err) < 0)
        return -1;
    int64_t changed =
        jt_db_count(db, "UPDATE site SET timezone = $1 WHERE timezone <> $1 RETURNING 1", JT_PARAMS(zone), err);
    return changed > 0 ? jt_derive_reopen(db, 0, JT_TIME_MAX, err) : (int)changed;
}

int jt_timezone_store(struct jt_db *db, const char *zone, struct jt_error *err)
{
    return jt_db_begin(db, err) < 0 ? -1 : jt_db_end(db, change_zone(db, zone, err), err);
}
