#include "accounting/read/audit/differences.h"

#include <inttypes.h>
#include <stdlib.h>

#include "accounting/read/audit/rows.h"
#include "lib/base/hostlist.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

enum form { TEXT, COUNT, SECONDS, TIME, HOSTS, SIZE };

/* Everything that says who pays, or how much. */
static const struct aspect {
    const char *key, *name;
    enum form form;
} aspects[] = {
    { "elapsed_ms", "elapsed", SECONDS },
    { "cpus", "CPUs", COUNT },
    { "gpus", "GPUs", COUNT },
    { "nodes", "nodes", COUNT },
    { "memory_bytes", "memory", SIZE },
    { "user", "user", TEXT },
    { "account", "account", TEXT },
    { "partition", "partition", TEXT },
    { "qos", "QOS", TEXT },
    { "reservation", "reservation", TEXT },
    { "constraints", "constraints", TEXT },
    { "gpu_types", "GPU types", TEXT },
    { "state", "state", TEXT },
    { "hosts", "hosts", HOSTS },
    { "submitted_at", "submit", TIME },
    { "started_at", "start", TIME },
    { "ended_at", "end", TIME },
};

static bool same_hosts(const char *a, const char *b)
{
    struct jt_strings left = { 0 }, right = { 0 };
    struct jt_error malformed;
    bool same = a && b && jt_hostlist_expand(a, &left, &malformed) == 0 &&
                jt_hostlist_expand(b, &right, &malformed) == 0 && left.count == right.count;
    for (size_t i = 0; same && i < left.count; i++)
        same = jt_text_equal(left.items[i], right.items[i]);
    jt_strings_free(&left);
    jt_strings_free(&right);
    return same;
}

static bool agree(enum form form, const json_t *here, const json_t *dumped)
{
    enum { ROUNDED_TO = 100 }; /* sacct prints sizes with two decimals */
    if (jt_values_equal(here, dumped))
        return true;
    if (form == HOSTS)
        return same_hosts(json_string_value(here), json_string_value(dumped));
    return form == SIZE &&
           llabs(json_integer_value(here) - json_integer_value(dumped)) <= json_integer_value(here) / ROUNDED_TO;
}

static char *shown(const struct aspect *aspect, const json_t *row)
{
    const char *text = jt_row_text(row, aspect->key);
    int64_t number = aspect->form == TIME ? jt_row_time(row, aspect->key) : jt_row_number(row, aspect->key);
    if (!jt_known(number))
        return jt_strdup(text ? text : "unknown");
    if (aspect->form == SECONDS)
        return jt_format("%.12g s", (double)number / JT_SECOND);
    if (aspect->form == COUNT)
        return jt_format("%" PRId64, number);
    return jt_strdup((aspect->form == TIME ? jt_time_format(number) : jt_format_size(number)).text);
}

void jt_differences(struct jt_buffer *causes, const json_t *here, const json_t *dumped)
{
    for (const struct aspect *aspect = aspects; aspect < aspects + JT_COUNT(aspects); aspect++) {
        const json_t *ours = json_object_get(here, aspect->key), *theirs = json_object_get(dumped, aspect->key);
        if (!theirs || agree(aspect->form, ours, theirs))
            continue;
        char *is = shown(aspect, here), *should = shown(aspect, dumped);
        jt_buffer_printf(jt_next_cause(causes), "%s: %s here, %s in the dump", aspect->name, is, should);
        free(is);
        free(should);
    }
}

void jt_corrected_values(struct jt_buffer *list, const json_t *correction)
{
    for (const struct aspect *aspect = aspects; aspect < aspects + JT_COUNT(aspects); aspect++) {
        bool can_be_set = aspect->form != TIME || jt_text_equal(aspect->key, "ended_at");
        if (!can_be_set || !json_object_get(correction, aspect->key))
            continue;
        char *value = shown(aspect, correction);
        jt_buffer_printf(list, "%s%s = %s", list->size ? ", " : "", aspect->name, value);
        free(value);
    }
}
