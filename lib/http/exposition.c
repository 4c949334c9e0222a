#include "lib/http/exposition.h"

#include <math.h>

void jt_expose_family(struct jt_buffer *out, const char *name, const char *type, const char *help)
{
    jt_buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void jt_expose_value(struct jt_buffer *out, const char *name, const char *label, const char *label_value,
                     double value)
{
    if (isnan(value))
        return;
    jt_buffer_puts(out, name);
    if (label) {
        jt_buffer_printf(out, "{%s=\"", label);
        for (const char *c = label_value; *c; c++)
            jt_buffer_printf(out, "%s%c", *c == '"' || *c == '\\' || *c == '\n' ? "\\" : "", *c == '\n' ? 'n' : *c);
        jt_buffer_puts(out, "\"}");
    }
    jt_buffer_printf(out, " %.15g\n", value);
}

void jt_expose_gauge(struct jt_buffer *out, const char *name, const char *help, double value)
{
    jt_expose_family(out, name, "gauge", help);
    jt_expose_value(out, name, NULL, NULL, value);
}
