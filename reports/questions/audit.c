/* The audit of the stored charges. Its command is cli/audit.c, since that can also read a scheduler's dump. */
#include "accounting/read/audit/audit.h"

#include "reports/documents/audit_page.h"
#include "reports/questions/table.h"

static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    return jt_audit_all(q->db, err);
}

static const struct jt_list_column columns[] = {
    { NULL, "kind", JT_CELL_TEXT, 0, "Which check found it." },
    { NULL, "discrepancy", JT_CELL_FLAG, 0, "Whether something is wrong; otherwise it is a note." },
    { NULL, "cluster", JT_CELL_TEXT, JT_NULLABLE, "The cluster that it is about." },
    { NULL, "job_id", JT_CELL_TEXT, JT_NULLABLE, "The job that it is about." },
    { NULL, "start", JT_CELL_TIME, JT_NULLABLE, "When that job's run started." },
    { NULL, "host", JT_CELL_TEXT, JT_NULLABLE, "The node that it is about." },
    { NULL, "at_stake_hours", JT_CELL_NUMBER, JT_NULLABLE, "The charged hours that may be wrong." },
    { NULL, "message", JT_CELL_PROSE, 0, "What was found, in words." },
    { 0 },
};

const struct jt_question jt_audit_question = {
    .syntax = { .summary = "Recompute every charge, and list what is wrong or missing." },
    .paths = { "/audit" },
    .access = JT_FOR_ADMINS,
    .schema = "Audit",
    .web = { "/audit", "Audit" },
    .answer = answer,
    .is_bare = true,
    .is_long = true,
    .lists = { { "items", columns, "AuditItem" } },
    .title = "Audit",
    .page = jt_audit_page,
    .text = jt_audit_text,
};
