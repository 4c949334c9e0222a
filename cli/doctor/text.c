/* The doctor's document as text. Lines are not broken, so that a fix can be copied. */
#include <stdlib.h>

#include "cli/doctor/check.h"
#include "lib/base/buffer.h"
#include "reports/render/columns.h"
#include "reports/render/values.h"

#define LEAD "%-9s%-16s"
enum { ITEMS_SHOWN = 12, HOSTS_SHOWN = 8 };

static void add_hosts(struct jt_buffer *out, const json_t *hosts)
{
    size_t count = json_array_size(hosts);
    for (size_t i = 0; i < count && i < HOSTS_SHOWN; i++) {
        char *host = jt_text_printable(json_string_value(json_array_get(hosts, i)));
        jt_buffer_printf(out, "%s%s", i ? ", " : "", host);
        free(host);
    }
    if (count > HOSTS_SHOWN)
        jt_buffer_printf(out, " and %zu more", count - HOSTS_SHOWN);
    jt_buffer_puts(out, count ? ": " : "");
}

static void add_item(struct jt_buffer *out, const char *id, const json_t *item)
{
    const char *status = jt_text_at(item, "status");
    char *message = jt_cell(item, "message", JT_CELL_TEXT), *fix = jt_cell(item, "fix", JT_CELL_TEXT);
    jt_buffer_printf(out, LEAD, jt_text_equal(status, jt_status_names[JT_CHECK_FAILED]) ? "FAILED" : status, id);
    add_hosts(out, jt_json_at(item, "hosts"));
    jt_buffer_printf(out, "%s\n", message);
    if (jt_text_at(item, "fix"))
        jt_buffer_printf(out, LEAD "Fix: %s\n", "", "", fix);
    free(fix);
    free(message);
}

char *jt_doctor_text(const json_t *document)
{
    struct jt_buffer out = { 0 };
    json_t *check;
    size_t i;
    json_array_foreach (jt_json_at(document, "checks"), i, check) {
        const json_t *items = jt_json_at(check, "items");
        size_t count = json_array_size(items);
        for (size_t n = 0; n < count && n < ITEMS_SHOWN; n++)
            add_item(&out, jt_text_at(check, "id"), json_array_get(items, n));
        if (count > ITEMS_SHOWN)
            jt_buffer_printf(&out, LEAD "and %zu more; --format json lists all\n", "", "", count - ITEMS_SHOWN);
    }
    jt_buffer_printf(&out, "\n%.0f passed, %.0f failed, %.0f could not be made, %.0f skipped.\n",
                     jt_number_at(document, "ok"), jt_number_at(document, "failed"),
                     jt_number_at(document, "unknown"), jt_number_at(document, "skipped"));
    return jt_buffer_take(&out);
}
