#include "accounting/read/audit/ledger_check.h"

#include <inttypes.h>
#include <stdlib.h>

#include "accounting/read/audit/items.h"
#include "accounting/read/audit/rows.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

/* Keyed by the run's start, a balance has "owed" and "held" in all, and the same in each of its "lines". */
static json_t *member(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

static const char *or_none(const char *text)
{
    return text ? text : "none";
}

/* run and day may be the same row. */
static json_t *enter(json_t *balances, const char *side, const json_t *run, const json_t *day, int64_t rate_version)
{
    int64_t submit = jt_row_time(run, "submitted_at"), amount = jt_or(jt_row_number(day, "charged_us"), 0);
    char *line =
        jt_format("%s (user %s, account %s, partition %s, class %s, rates %" PRId64 ", submitted %s)",
                  jt_row_text(day, "day"), or_none(jt_row_text(run, "user")), or_none(jt_row_text(run, "account")),
                  or_none(jt_row_text(run, "partition")), jt_row_text(day, "class"), rate_version,
                  jt_known(submit) ? jt_time_format(submit).text : "unknown");
    json_t *balance = member(balances, jt_time_format(jt_or(jt_row_time(run, "started_at"), 0)).text);
    jt_audit_count(balance, side, amount);
    jt_audit_count(member(member(balance, "lines"), line), side, amount);
    free(line);
    return balance;
}

void jt_balances_owe(json_t *balances, const struct jt_run *run, const json_t *days)
{
    size_t i;
    const json_t *day;
    json_t *record = jt_fields_to_json(jt_sched_record_fields, &run->record, json_object());
    json_array_foreach (days, i, day)
        json_object_set(enter(balances, "owed", record, day, run->charge.rate_version), "job_id",
                        json_object_get(record, "job_id"));
    json_decref(record);
}

static int64_t amount_of(const json_t *sums, const char *side)
{
    return jt_or(jt_row_number(sums, side), 0);
}

static void check(const json_t *balance, struct jt_audit_subject subject, json_t *report)
{
    enum { LINES_MAX = 2 };
    struct jt_buffer causes = { 0 };
    int64_t too_much = 0, too_little = 0, lines = 0;
    const char *line;
    json_t *sums;
    json_object_foreach (json_object_get(balance, "lines"), line, sums) {
        int64_t held = amount_of(sums, "held"), owed = amount_of(sums, "owed");
        if (held == owed)
            continue;
        *(held > owed ? &too_much : &too_little) += llabs(held - owed);
        if (++lines <= LINES_MAX)
            jt_buffer_printf(jt_next_cause(&causes), "%.12g h, not %.12g h, for %s", (double)held / JT_US_PER_HOUR,
                             (double)owed / JT_US_PER_HOUR, line);
    }
    if (lines > LINES_MAX)
        jt_buffer_printf(jt_next_cause(&causes), "and %" PRId64 " more", lines - LINES_MAX);
    if (lines)
        jt_audit_add(report, JT_AUDIT_WRONG_LEDGER, subject, jt_max(too_much, too_little), "%sthe ledger holds %s",
                     json_object_get(balance, "owed") ? "" : "no such run is booked, but ", causes.data);
    jt_buffer_free(&causes);
}

void jt_balances_check(json_t *balances, const json_t *key, json_t *report)
{
    size_t i;
    const char *start;
    json_t *net, *balance;
    json_array_foreach (json_object_get(key, "ledger"), i, net)
        enter(balances, "held", net, net, jt_row_number(net, "rate_version"));
    json_object_foreach (balances, start, balance) {
        const char *job_id = jt_row_text(balance, "job_id");
        check(balance,
              (struct jt_audit_subject){ jt_row_text(key, "cluster"), job_id ? job_id : jt_row_text(key, "raw_id"),
                                         start },
              report);
    }
}
