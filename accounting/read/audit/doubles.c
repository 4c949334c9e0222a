/* Finds the runs that are charged twice. */
#include <stdlib.h>

#include "accounting/read/audit/checks.h"
#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "model/run/conflicts.h"

extern const char jt_sql_audit_doubles[];

/* A row of audit_doubles.sql. */
struct charged {
    struct jt_sched_record record;
    int64_t charged_us;
};

/* The runs of one raw id. */
struct runs {
    struct charged *items;
    size_t count;
};

static void runs_free(struct runs *runs)
{
    for (size_t i = 0; i < runs->count; i++)
        jt_fields_free(jt_sched_record_fields, &runs->items[i].record);
    free(runs->items);
    *runs = (struct runs){ 0 };
}

static void check_runs(struct jt_audit *audit, const struct runs *runs)
{
    g_autofree struct jt_candidate *candidates = jt_alloc(runs->count, sizeof *candidates);
    for (size_t i = 0; i < runs->count; i++)
        candidates[i].record = &runs->items[i].record;
    jt_candidates_judge(candidates, runs->count);
    for (size_t i = 0; i < runs->count; i++) {
        if (!candidates[i].conflict)
            continue;
        const struct jt_sched_record *run = candidates[i].record;
        struct jt_short_text start = jt_time_format(run->started_at);
        g_autofree char *reason = jt_conflict_reason(&candidates[i]);
        jt_audit_add(audit, "counted_twice", (struct jt_audit_subject){ run->cluster, run->job_id, start.text },
                     runs->items[i].charged_us, "%s; undo the wrong one's import, or correct it to --elapsed 0s",
                     reason);
    }
}

int jt_audit_doubles(struct jt_audit *audit, struct jt_error *err)
{
    static const struct jt_field fields[] = { JT_FIELD(charged, charged_us, COUNT), { 0 } };
    static const struct jt_piece pieces[] = { { jt_sched_record_fields, 0 }, { fields, 0 }, { 0 } };
    g_autoptr(jt_result) result = jt_db_cursor(audit->db, jt_sql_audit_doubles, JT_NO_PARAMS);
    jt_auto(runs) runs = { 0 };
    struct charged row;
    while (jt_result_next(result, pieces, &row)) {
        if (runs.count && !jt_text_equal(runs.items[0].record.raw_id, row.record.raw_id)) {
            check_runs(audit, &runs);
            runs_free(&runs);
        }
        *JT_PUSH(runs.items, runs.count) = row;
    }
    check_runs(audit, &runs);
    return jt_result_end(result, err);
}
