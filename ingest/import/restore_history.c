#include "ingest/import/restore_history.h"

#include <errno.h>
#include <inttypes.h>

#include "ingest/derive/deriver.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "lib/db/migrate.h"
#include "lib/db/rows.h"
#include "lib/db/site.h"

extern const char jt_sql_restore_history[], jt_sql_restore_marks[], jt_sql_restore_zone[];

enum { WAITING_MAX = 2000 };
#define OR_FACTS_ONLY "or give --facts-only to take just the jobs and charge them by this database's rates."

int jt_history_restore_begin(struct jt_history_restore *restore, const char *timezone, struct jt_error *err)
{
    struct jt_db *db = restore->db;
    if (!db)
        return 0;
    /* Restored entries carry their own dates and authors, which none of the four roles may choose. */
    if (jt_schema_check_owner(db, "restore rates, grants and the ledger", err) < 0)
        return jt_hint(err, "Connect as the role that ran \"jobtally init\", " OR_FACTS_ONLY);
    if (jt_derive_pause(db, err) < 0)
        return -1;
    int64_t same = jt_db_number(db, jt_sql_restore_zone, JT_PARAMS(timezone ? timezone : ""), err);
    if (same == 0) {
        jt_fail(err, EEXIST, "the export's time zone, \"%.60s\", is unknown, or %s has runs in another",
                timezone ? timezone : "", jt_db_label(db));
        return jt_hint(err, "Import into an empty database, " OR_FACTS_ONLY);
    }
    GTimeZone *zone = same < 0 ? NULL : jt_site_zone(db, err);
    if (zone)
        g_time_zone_unref(zone);
    return zone ? 0 : -1;
}

/* A version can never be taken out again, so one that cannot be read must not get in. */
static int adopt_rates(struct jt_db *db, struct jt_error *err)
{
    struct jt_rate_book book;
    jt_rate_book_init(&book);
    int result = jt_site_read_rates(db, &book, err);
    jt_rate_book_free(&book);
    return result < 0 ? -1 : jt_derive_reopen(db, 0, JT_TIME_MAX, err);
}

static int follow_up(struct jt_history_restore *restore, const json_t *outcome, struct jt_error *err)
{
    const struct jt_history *history = restore->history;
    int64_t clash = jt_row_number(outcome, "clash"), added = jt_row_number(outcome, "new");
    if (jt_known(clash)) {
        jt_fail(err, EEXIST, "%s has a history of its own, into which the export's %s %" PRId64 " does not fit",
                jt_db_label(restore->db), history->type, clash);
        return jt_hint(err, "Import into an empty database, " OR_FACTS_ONLY);
    }
    restore->added += added;
    if (added && jt_text_equal(history->table, "rate_version"))
        return adopt_rates(restore->db, err);
    if (!added || !jt_text_equal(history->table, "ledger"))
        return 0;
    char first[24];
    g_snprintf(first, sizeof first, "%" PRId64, jt_row_number(outcome, "first"));
    return jt_db_do(restore->db, jt_sql_restore_marks, JT_PARAMS(first), err);
}

int jt_history_restore_flush(struct jt_history_restore *restore, struct jt_error *err)
{
    if (!restore->waiting)
        return 0;
    const struct jt_history *history = restore->history;
    char *sql = jt_format(jt_sql_restore_history, history->table, history->key);
    char *text = json_dumps(restore->waiting, JSON_COMPACT);
    json_t *rows = jt_db_rows(restore->db, sql, JT_PARAMS(text, history->rising ? "true" : "false"), err);
    int result = rows ? follow_up(restore, json_array_get(rows, 0), err)
                      : jt_wrap(err, "a line of the type \"%s\" before it cannot be stored", history->type);
    json_decref(rows);
    free(text);
    free(sql);
    jt_history_restore_free(restore);
    return result;
}

int jt_history_restore_add(struct jt_history_restore *restore, const struct jt_history *history, json_t *row,
                           struct jt_error *err)
{
    if (!restore->db)
        return 0;
    if ((history != restore->history || json_array_size(restore->waiting) >= WAITING_MAX) &&
        jt_history_restore_flush(restore, err) < 0)
        return -1;
    if (!restore->waiting)
        restore->waiting = json_array();
    restore->history = history;
    json_array_append(restore->waiting, row);
    return 0;
}

void jt_history_restore_free(struct jt_history_restore *restore)
{
    json_decref(restore->waiting);
    restore->waiting = NULL;
}
