#include "accounting/read/audit/audit.h"

#include "accounting/read/audit/checks.h"
#include "lib/base/hostlist.h"
#include "lib/db/site.h"

void jt_audit_price(const struct jt_auditor *auditor, const struct jt_sched_record *record,
                    struct jt_charge *charge)
{
    struct jt_strings hosts = { 0 };
    struct jt_error checked_before;
    if (record->hosts)
        jt_hostlist_expand(record->hosts, &hosts, &checked_before);
    jt_charge_work_out(charge, record, &hosts, jt_rate_book_at(&auditor->rates, record->started_at), NULL);
    jt_strings_free(&hosts);
}

int jt_audit_begin(struct jt_db *db, struct jt_error *err)
{
    /* The planner would otherwise favour a cursor's first rows, and all of them are read. */
    return jt_db_script(db, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL cursor_tuple_fraction = 1",
                        err);
}

int jt_audit(struct jt_db *db, const struct jt_audit_dump *dump, json_t *report, struct jt_error *err)
{
    struct jt_auditor auditor = { .db = db, .zone = jt_site_zone(db, err), .report = report };
    jt_rate_book_init(&auditor.rates);
    /* The dump comes first, so that a wrong file is refused at once. */
    bool failed = !auditor.zone || jt_site_read_rates(db, &auditor.rates, err) < 0 ||
                  (dump->path && jt_audit_against(&auditor, dump, err) < 0) || jt_audit_books(&auditor, err) < 0 ||
                  jt_audit_sums(&auditor, err) < 0 || jt_audit_loose_ends(&auditor, err) < 0 ||
                  jt_audit_hosts(&auditor, err) < 0;
    jt_rate_book_free(&auditor.rates);
    if (auditor.zone)
        g_time_zone_unref(auditor.zone);
    return failed ? -1 : 0;
}
