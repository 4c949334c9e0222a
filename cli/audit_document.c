#include "cli/audit_document.h"

#include "lib/base/number.h"
#include "reports/questions/allocations.h"
#include "reports/render/values.h"

static int add_overspent(struct jt_db *db, json_t *report, struct jt_error *err)
{
    json_t *grants = jt_allocations_overspent(db, err);
    if (!grants)
        return -1;
    for (size_t i = 0; i < json_array_size(grants); i++)
        jt_audit_add(report, JT_AUDIT_OVERSPENT, (struct jt_audit_subject){ 0 }, JT_UNKNOWN, "account %s: %s",
                     jt_text_at(json_array_get(grants, i), "account"),
                     jt_text_at(json_array_get(grants, i), "message"));
    json_decref(grants);
    return 0;
}

json_t *jt_audit_document(struct jt_db *db, const struct jt_audit_dump *dump, struct jt_error *err)
{
    json_t *report = jt_audit_report_new();
    bool failed =
        jt_audit_begin(db, err) < 0 || jt_audit(db, dump, report, err) < 0 || add_overspent(db, report, err) < 0;
    if (jt_db_end(db, failed ? -1 : 0, err) == 0)
        return report;
    json_decref(report);
    return NULL;
}
