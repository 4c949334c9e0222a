#include "ingest/store/set_aside.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/db/rows.h"

extern const char jt_sql_list_set_aside[];

enum { ID_LEAST = 4 };

static json_t *read_rows(struct jt_db *db, const char *id, const char *limit, int64_t *total, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, jt_sql_list_set_aside, JT_PARAMS(id, limit), err), *row;
    size_t i;
    *total = 0;
    json_array_foreach (rows, i, row) {
        *total = jt_row_number(row, "total");
        json_object_del(row, "total");
        json_object_set_new(row, "stored", json_string(jt_time_format(jt_row_time(row, "stored")).text));
    }
    return rows;
}

json_t *jt_set_aside_list(struct jt_db *db, int64_t limit, struct jt_error *err)
{
    char most[24];
    int64_t total;
    snprintf(most, sizeof most, "%" PRId64, limit);
    json_t *rows = read_rows(db, NULL, jt_known(limit) ? most : NULL, &total, err);
    return rows ? json_pack("{sI so}", "total", (json_int_t)total, "records", rows) : NULL;
}

json_t *jt_set_aside_find(struct jt_db *db, const char *id, struct jt_error *err)
{
    int64_t total = 0;
    bool is_id = strlen(id) >= ID_LEAST && !id[strspn(id, "0123456789abcdef")];
    json_t *rows = is_id ? read_rows(db, id, "1", &total, err) : json_array();
    json_t *row = total == 1 ? json_incref(json_array_get(rows, 0)) : NULL;
    if (rows && !row) {
        jt_fail(err, ENOENT, "%s that is set aside has the id \"%.70s\"",
                total ? "more than one record" : "nothing", id);
        jt_hint(err, "The ids are shown by: jobtally set-aside list");
    }
    json_decref(rows);
    return row;
}

int jt_set_aside_content(struct jt_db *db, const json_t *row, struct jt_buffer *content, struct jt_error *err)
{
    PGresult *result = jt_db_binary(db, "SELECT content FROM set_aside WHERE digest = decode($1, 'hex')",
                                    JT_PARAMS(jt_row_text(row, "digest")), err);
    if (!result)
        return -1;
    bool found = PQntuples(result);
    if (found)
        jt_buffer_add(content, PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0));
    PQclear(result);
    return found ? 0 : jt_fail(err, ENOENT, "%s is no longer set aside", jt_row_text(row, "id"));
}
