#include "lib/db/site.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/db/rows.h"

extern const char jt_sql_rate_versions[];

int jt_site_read_rates(struct jt_db *db, struct jt_rate_book *book, struct jt_error *err)
{
    char known[24], name[48];
    snprintf(known, sizeof known, "%" PRId64, book->versions[book->count - 1].version);
    json_t *rows = jt_db_rows(db, jt_sql_rate_versions, JT_PARAMS(known), err);
    int result = rows ? 0 : -1;
    for (size_t i = 0; result == 0 && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        int64_t version = json_integer_value(json_object_get(row, "version"));
        int64_t from = jt_or(jt_time_parse(jt_row_text(row, "valid_from")), 0);
        snprintf(name, sizeof name, "rates version %" PRId64, version);
        result = jt_rate_book_add(book, version, from, name, jt_row_text(row, "text"), err);
    }
    json_decref(rows);
    return result;
}

GTimeZone *jt_site_zone(struct jt_db *db, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, "SELECT to_json(coalesce(min(timezone), 'UTC')) FROM site", JT_NO_PARAMS, err);
    if (!rows)
        return NULL;
    const char *name = json_string_value(json_array_get(rows, 0));
    GTimeZone *zone = g_time_zone_new_identifier(name);
    if (!zone) {
        jt_fail(err, EIO, "this host does not know the site's time zone, %s", name);
        jt_hint(err, "Install the package tzdata.");
    }
    json_decref(rows);
    return zone;
}
