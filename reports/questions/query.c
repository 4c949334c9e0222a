#include "reports/questions/query.h"

#include <errno.h>

#include "lib/db/column.h"
#include "lib/db/site.h"
#include "model/run/run_row.h"

bool jt_viewer_is_admin(const struct jt_viewer *viewer)
{
    return !viewer->user && !viewer->accounts;
}

void jt_viewer_free(struct jt_viewer *viewer)
{
    free(viewer->user);
    free(viewer->accounts);
    free(viewer->name);
    jt_claim_free(&viewer->claim);
}

json_t *jt_ask(const struct jt_query *query, struct jt_db *db, const struct jt_settings *settings,
               const struct jt_viewer *viewer, const json_t *parameters, struct jt_error *err)
{
    struct jt_question question = { db, viewer, parameters, .settings = settings };
    if (query->zone_only_for && !json_object_get(parameters, query->zone_only_for))
        return query->answer(&question, err);
    if (!(question.zone = jt_site_zone(db, err)))
        return NULL;
    json_t *document = query->answer(&question, err);
    g_time_zone_unref(question.zone);
    return document;
}

static int unreadable(struct jt_error *err)
{
    err->errnum = EIO; /* not the asker's fault */
    return jt_wrap(err, "a stored run cannot be read");
}

int jt_runs_from_result(struct jt_runs *runs, const PGresult *result, int place, struct jt_error *err)
{
    struct jt_run_row row = { 0 };
    for (const struct jt_piece *piece = jt_run_row_pieces; piece->fields; piece++)
        jt_fields_init(piece->fields, (char *)&row + piece->offset);
    for (int i = 0; i < PQnfields(result); i++) {
        struct jt_binding to;
        if (jt_binding_find(&to, jt_run_row_pieces, PQfname(result, i), PQftype(result, i), err) == 0 && to.type &&
            !PQgetisnull(result, place, i))
            jt_binding_read(to, PQgetvalue(result, place, i), 0, &row);
    }
    return jt_runs_add_row(runs, &row, err);
}

int jt_runs_from_rows(struct jt_runs *runs, const json_t *rows, struct jt_error *err)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (jt_run_from_row(jt_runs_push(runs), json_array_get(rows, i), err) < 0)
            return unreadable(err);
    return 0;
}
