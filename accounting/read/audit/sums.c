/* The sums and ranks that the schema keeps for reports, against the rows that they are made of. */
#include <inttypes.h>

#include "accounting/read/audit/checks.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

extern const char jt_sql_audit_usage_sums[], jt_sql_audit_ranks[];

static int add_wrong_sums(void *report, const json_t *row, struct jt_error *err)
{
    (void)err;
    jt_audit_add(report, JT_AUDIT_WRONG_SUMS, jt_audit_subject_of(row), jt_row_number(row, "at_stake_us"),
                 "the runs contradict %" PRId64 " of the kept %s, from %s to %s; as the schema's owner, run: "
                 "SELECT jobtally.rebuild_sums()",
                 jt_row_number(row, "count"), jt_row_text(row, "what"), jt_row_text(row, "first"),
                 jt_row_text(row, "last"));
    return 0;
}

int jt_audit_sums(struct jt_auditor *auditor, struct jt_error *err)
{
    static const char *const queries[] = { jt_sql_audit_usage_sums, jt_sql_audit_ranks };
    if (jt_db_script(auditor->db, "SET LOCAL work_mem = '128MB'", err) < 0)
        return -1;
    for (size_t i = 0; i < JT_COUNT(queries); i++)
        if (jt_rows_visit(auditor->db, queries[i], JT_NO_PARAMS, add_wrong_sums, auditor->report, err) < 0)
            return -1;
    return 0;
}
