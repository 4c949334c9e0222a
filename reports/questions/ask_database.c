/* The part of question.h that needs the database, and that the static jobtally therefore lacks. */
#include <errno.h>

#include "lib/db/site.h"
#include "reports/questions/job_source.h"

int jt_sees_funds(const struct jt_query *query, const char *account, struct jt_error *err)
{
    if (jt_viewer_is_admin(query->viewer))
        return 1;
    return (int)jt_db_count(query->db, "SELECT FROM sees_funds($1, $2, $3)",
                            JT_PARAMS(query->viewer->user, query->viewer->accounts, account), err);
}

static json_t *answer_from_sql(const struct jt_question *question, const struct jt_query *query,
                               struct jt_error *err)
{
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    g_ptr_array_add(values, query->viewer->user);
    g_ptr_array_add(values, query->viewer->accounts);
    g_autofree struct jt_option *options = jt_question_options(question);
    for (const struct jt_option *option = options; option->name; option++)
        g_ptr_array_add(values, (char *)jt_text_at(query->parameters, option->name));
    struct jt_params params = { (const char *const *)values->pdata, (int)values->len };
    json_t *rows = jt_db_rows(query->db, question->sql, params, err);
    return rows ? json_pack("{so}", question->lists[0].rows, rows) : NULL;
}

static json_t *answer_in_zone(const struct jt_question *question, struct jt_query query, struct jt_error *err)
{
    g_autoptr(GTimeZone) zone = jt_site_zone(query.db, err);
    if (!zone)
        return NULL;
    query.zone = zone;
    return question->sql ? answer_from_sql(question, &query, err) : question->answer(&query, err);
}

json_t *jt_ask(const struct jt_question *question, struct jt_query query, struct jt_error *err)
{
    if (question->access == JT_FOR_ADMINS && !jt_viewer_is_admin(query.viewer)) {
        jt_fail(err, EPERM, "this is for admins only");
        return NULL;
    }
    query.question = question;
    query.source = &jt_stored_jobs;
    if (question->is_bare)
        return question->answer(&query, err);
    if (jt_db_in_transaction(query.db))
        return answer_in_zone(question, query, err);
    /* One snapshot, so that the parts of an answer add up while ingest writes. */
    if (jt_db_begin_reading(query.db, err) < 0)
        return NULL;
    json_auto_t *document = answer_in_zone(question, query, err);
    return jt_db_end(query.db, document ? 0 : -1, err) < 0 ? NULL : json_incref(document);
}
