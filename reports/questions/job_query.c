/* One job, with its nodes and runs. */
#include "lib/base/number.h"
#include "reports/documents/job_document.h"
#include "reports/documents/job_page/report.h"
#include "reports/questions/query.h"
#include "reports/questions/text.h"
#include "reports/render/values.h"

extern const char jt_sql_find_job[];

static int read_runs(const PGresult *rows, struct jt_runs *runs, struct jt_error *err)
{
    for (int i = 0; i < PQntuples(rows); i++)
        if (jt_runs_from_result(runs, rows, i, err) < 0)
            return -1;
    return 0;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    struct jt_job_id id;
    const char *moment = jt_text_at(q->parameters, "at");
    int64_t at = moment ? jt_moment_parse(moment, q->zone, err) : JT_UNKNOWN;
    if ((moment && !jt_known(at)) || jt_job_id_parse(jt_text_at(q->parameters, "id"), &id, err) < 0)
        return NULL;
    PGresult *rows =
        jt_db_binary(q->db, jt_sql_find_job,
                     JT_PARAMS(q->viewer->user, q->viewer->accounts, id.text, id.raw ? "true" : "false",
                               jt_text_at(q->parameters, "cluster"), jt_text_at(q->parameters, "user")),
                     err);
    struct jt_runs runs = { 0 };
    json_t *document = rows && read_runs(rows, &runs, err) == 0
                           ? jt_job_choose(&runs, &id, at, &q->settings->findings, err)
                           : NULL;
    jt_runs_free(&runs);
    PQclear(rows);
    return document;
}

const struct jt_query jt_job_query = { { jt_job_options }, answer, jt_job_text, .zone_only_for = "at" };
