#include "reports/questions/silent_nodes.h"

#include <errno.h>

#include "lib/db/silent_nodes.h"
#include "reports/render/csv.h"
#include "reports/render/values.h"

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    if (!jt_viewer_is_admin(q->viewer)) {
        jt_fail(err, EPERM, "this is for admins only");
        return NULL;
    }
    int64_t since = (jt_now_ms() - JT_SILENT_AFTER) / JT_MINUTE * JT_MINUTE;
    json_t *nodes = jt_silent_nodes(q->db, since, err);
    return nodes ? json_pack("{so so}", "since", jt_json_time(since), "nodes", nodes) : NULL;
}

static char *csv(const json_t *document)
{
    return jt_csv_of("cluster host last_sample job_ids", jt_json_at(document, "nodes"));
}

const struct jt_query jt_silent_nodes_query = { { NULL }, answer, jt_json_print, csv };
