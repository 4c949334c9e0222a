/* Jobs whose records or samples never came together, or that an admin has had a hand in. A query finds each kind.
 */
#include "accounting/read/audit/checks.h"
#include "accounting/read/audit/differences.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

extern const char jt_sql_audit_unsettled[], jt_sql_audit_runaways[], jt_sql_audit_unrecorded[],
    jt_sql_audit_strays[], jt_sql_audit_unsampled[], jt_sql_audit_refunds[], jt_sql_audit_twins[],
    jt_sql_audit_corrections[];

static int add_unsettled(void *report, const json_t *row, struct jt_error *err)
{
    (void)err;
    if (jt_row_text(row, "failure"))
        jt_audit_add(report, JT_AUDIT_CANNOT_SETTLE, jt_audit_subject_of(row), JT_UNKNOWN,
                     "its runs and charges cannot be worked out: %s", jt_row_text(row, "failure"));
    else
        jt_audit_count(report, "pending_jobs", jt_row_number(row, "pending"));
    return 0;
}

static int add_runaway(void *report, const json_t *row, struct jt_error *err)
{
    (void)err;
    jt_audit_add(report, JT_AUDIT_RUNAWAY, jt_audit_subject_of(row), jt_row_number(row, "charged_us"),
                 "it is still open %s after its time limit of %s ran out, so its final record is probably lost",
                 jt_format_duration(jt_row_number(row, "overdue_ms")).text,
                 jt_format_duration(jt_row_number(row, "time_limit_ms")).text);
    return 0;
}

static int add_unrecorded(void *report, const json_t *row, struct jt_error *err)
{
    (void)err;
    jt_audit_add(report, JT_AUDIT_SAMPLES_WITHOUT_RUN, jt_audit_subject_of(row), jt_row_number(row, "charged_us"),
                 "collectors saw it for %s, but no record of the scheduler has come, so nobody is charged",
                 jt_format_duration(jt_row_number(row, "elapsed_ms")).text);
    return 0;
}

static int add_stray(void *report, const json_t *row, struct jt_error *err)
{
    (void)err;
    jt_audit_add(report, JT_AUDIT_SAMPLES_WITHOUT_RUN, jt_audit_subject_of(row), JT_UNKNOWN,
                 "the scheduler does not list this host for the job; the collector may have another name for it");
    return 0;
}

static int add_unsampled(void *report, const json_t *row, struct jt_error *err)
{
    (void)err;
    const char *hosts = jt_row_text(row, "hosts");
    jt_audit_add(report, JT_AUDIT_RUN_WITHOUT_SAMPLES, jt_audit_subject_of(row), JT_UNKNOWN,
                 "it ran for %s on %s without a sample, while collectors reported other jobs",
                 jt_format_duration(jt_row_number(row, "elapsed_ms")).text, hosts ? hosts : "unknown hosts");
    return 0;
}

static int add_over_refunded(void *report, const json_t *row, struct jt_error *err)
{
    (void)err;
    const char *user = jt_row_text(row, "user"), *account = jt_row_text(row, "account");
    jt_audit_add(report, JT_AUDIT_OVER_REFUNDED, jt_audit_subject_of(row), jt_row_number(row, "net_us"),
                 "user %s of account %s has got back more than it now costs them; take the refund back with --undo",
                 user ? user : "none", account ? account : "none");
    return 0;
}

static int add_twin(void *report, const json_t *row, struct jt_error *err)
{
    (void)err;
    jt_audit_add(report, JT_AUDIT_COUNTED_TWICE, jt_audit_subject_of(row), jt_row_number(row, "charged_us"),
                 "it is charged both as raw:%s and as raw:%s; correct the latter to --elapsed 0s",
                 jt_row_text(row, "raw_id"), jt_row_text(row, "job_id"));
    return 0;
}

static int add_correction(void *report, const json_t *row, struct jt_error *err)
{
    (void)err;
    struct jt_audit_subject subject = jt_audit_subject_of(row);
    struct jt_buffer changes = { 0 };
    subject.start = jt_row_text(row, "corrected_start");
    jt_corrected_values(&changes, row);
    jt_audit_add(report, JT_AUDIT_CORRECTED, subject, JT_UNKNOWN, "%s set %s at %s: %s", jt_row_text(row, "author"),
                 changes.size ? changes.data : "nothing", jt_row_text(row, "started_at"),
                 jt_row_text(row, "reason"));
    jt_buffer_free(&changes);
    return 0;
}

int jt_audit_loose_ends(struct jt_auditor *auditor, struct jt_error *err)
{
    static const struct {
        const char *sql;
        jt_row_visitor *add;
    } queries[] = {
        { jt_sql_audit_unsettled, add_unsettled },
        { jt_sql_audit_runaways, add_runaway },
        { jt_sql_audit_unrecorded, add_unrecorded },
        { jt_sql_audit_strays, add_stray },
        { jt_sql_audit_unsampled, add_unsampled },
        { jt_sql_audit_refunds, add_over_refunded },
        { jt_sql_audit_twins, add_twin },
        { jt_sql_audit_corrections, add_correction },
    };
    for (size_t i = 0; i < JT_COUNT(queries); i++)
        if (jt_rows_visit(auditor->db, queries[i].sql, JT_NO_PARAMS, queries[i].add, auditor->report, err) < 0)
            return -1;
    return 0;
}
