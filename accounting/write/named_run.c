#include "accounting/write/named_run.h"

#include <errno.h>

#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "lib/db/rows.h"

extern const char jt_sql_find_named_run[];

static int check_one_run(const json_t *runs, const struct jt_run_name *name, enum jt_run_scope scope,
                         struct jt_error *err)
{
    const json_t *latest = json_array_get(runs, 0);
    if (!latest) {
        jt_fail(err, ENOENT, "no %s job %s is %s",
                scope == JT_RUNS_IN_LEDGER ? "finished run of" : "scheduler's record of", name->id,
                scope == JT_RUNS_IN_LEDGER ? "in the ledger" : "stored");
        return jt_hint(err, "Name an array's task as 123_4, and a heterogeneous job's component as 123+0.");
    }
    for (size_t i = 1; i < json_array_size(runs); i++) {
        const json_t *other = json_array_get(runs, i);
        if (!jt_text_equal(jt_row_text(latest, "cluster"), jt_row_text(other, "cluster")) ||
            !jt_text_equal(jt_row_text(latest, "owner"), jt_row_text(other, "owner"))) {
            jt_fail(err, EINVAL, "several clusters or users have a job %s", name->id);
            return jt_hint(err, "Say which with --cluster%s.", scope == JT_RUNS_IN_LEDGER ? " or --user" : "");
        }
    }
    if (json_array_size(runs) == 1 || jt_known(name->at))
        return 0;
    jt_fail(err, EINVAL, "job %s has %zu runs", name->id, json_array_size(runs));
    return jt_hint(err, "Say which by its start; the latest is --at %s", jt_row_text(latest, "started_at"));
}

json_t *jt_named_run(struct jt_db *db, const struct jt_run_name *name, enum jt_run_scope scope,
                     struct jt_error *err)
{
    struct jt_short_text at = jt_time_format(jt_max(name->at, 0));
    json_t *runs =
        jt_db_rows(db, jt_sql_find_named_run,
                   JT_PARAMS(name->id, name->raw ? "true" : "false", name->cluster, name->user,
                             jt_known(name->at) ? at.text : NULL, scope == JT_RUNS_IN_LEDGER ? "true" : "false"),
                   err);
    json_t *run = runs && check_one_run(runs, name, scope, err) == 0 ? json_incref(json_array_get(runs, 0)) : NULL;
    json_decref(runs);
    return run;
}
