#include "lib/db/rows.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"

int jt_rows_visit(struct jt_db *db, const char *sql, struct jt_params params, jt_row_visitor *visit, void *context,
                  struct jt_error *err)
{
    g_autoptr(jt_result) result = jt_db_cursor(db, sql, params);
    json_t *row;
    while (jt_result_next_json(result, &row))
        if (visit(context, row, err) < 0)
            return -1;
    return jt_result_end(result, err);
}
