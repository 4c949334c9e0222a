#include "ingest/store/set_aside.h"

#include <errno.h>
#include <string.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

extern const char jt_sql_list_set_aside[];

enum { ID_LEAST = 4 };

char *jt_withheld_note(const void *bytes, size_t size, const char *place)
{
    g_autofree char *hash = g_compute_checksum_for_data(G_CHECKSUM_SHA256, bytes, size);
    return jt_format("withheld: sha256 %s %s", hash, place); /* list_set_aside.sql knows a note by this start */
}

static json_t *read_rows(struct jt_db *db, const char *id, const char *limit, int64_t *total, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, jt_sql_list_set_aside, JT_PARAMS(id, limit), err);
    json_t *row;
    size_t i;
    *total = 0;
    json_array_foreach (rows, i, row) {
        *total = jt_row_number(row, "total");
        json_object_del(row, "total");
        json_object_set_new(row, "stored", jt_json_time(jt_row_time(row, "stored")));
    }
    return rows;
}

json_t *jt_set_aside_list(struct jt_db *db, int64_t limit, struct jt_error *err)
{
    int64_t total;
    json_t *rows = read_rows(db, NULL, jt_known(limit) ? JT_NUMBER_PARAM(limit) : NULL, &total, err);
    return rows ? json_pack("{sI so}", "total", (json_int_t)total, "records", rows) : NULL;
}

json_t *jt_set_aside_find(struct jt_db *db, const char *id, struct jt_error *err)
{
    int64_t total = 0;
    bool is_id = strlen(id) >= ID_LEAST && !id[strspn(id, "0123456789abcdef")];
    json_auto_t *rows = is_id ? read_rows(db, id, "1", &total, err) : json_array();
    if (!rows)
        return NULL;
    if (total == 1)
        return json_incref(json_array_get(rows, 0));
    jt_fail(err, ENOENT, "%s that is set aside has the id \"%.70s\"", total ? "more than one record" : "nothing",
            id);
    jt_hint(err, "The ids are shown by: jobtally set-aside list");
    return NULL;
}

int jt_set_aside_content(struct jt_db *db, const json_t *row, struct jt_buffer *content, struct jt_error *err)
{
    const char *sql = "SELECT content AS bytes FROM set_aside WHERE digest = decode($1, 'hex')";
    g_autoptr(jt_result) result = jt_db_query(db, sql, JT_PARAMS(jt_row_text(row, "digest")));
    struct jt_bytes bytes;
    bool found = jt_result_next(result, jt_bytes_pieces, &bytes);
    if (found)
        jt_buffer_add(content, bytes.data, bytes.size);
    if (jt_result_end(result, err) < 0)
        return -1;
    return found ? 0 : jt_fail(err, ENOENT, "%s is no longer set aside", jt_row_text(row, "id"));
}
