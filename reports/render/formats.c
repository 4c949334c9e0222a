#include <strings.h>

#include "reports/render/formats.h"

const struct jt_format_info jt_formats[] = {
    { JT_AS_JSON, "json", "application/json" },
    { JT_AS_HTML, "html", "text/html; charset=utf-8" },
    { JT_AS_JSONL, "jsonl", "application/jsonl" },
    { JT_AS_CSV, "csv", "text/csv; charset=utf-8" },
    { JT_AS_PDF, "pdf", "application/pdf" },
    { JT_AS_TEXT, "text", "text/plain; charset=utf-8" },
    { JT_AS_XDMOD, "xdmod", "text/plain; charset=utf-8" },
    { JT_AS_JS1, "js1", "text/plain; charset=utf-8" },
    { 0 },
};

const struct jt_format_info *jt_format_info(enum jt_format format)
{
    const struct jt_format_info *info = jt_formats;
    while (info->format != format)
        info++;
    return info;
}

enum jt_format jt_format_named(const char *name)
{
    const struct jt_format_info *info = jt_formats;
    while (info->format && strcasecmp(name, info->name) != 0)
        info++;
    return info->format;
}

json_t *jt_format_names(unsigned formats)
{
    json_t *names = json_array();
    for (const struct jt_format_info *info = jt_formats; info->format; info++)
        if (formats & info->format)
            json_array_append_new(names, json_string(info->name));
    return names;
}

int jt_page_write(const struct jt_page *page, enum jt_format format, struct jt_buffer *out, struct jt_error *err)
{
    if (format == JT_AS_PDF)
        return jt_page_write_pdf(page, out, err);
    if (format == JT_AS_HTML)
        jt_page_write_html(page, out);
    else
        jt_page_write_text(page, false, out);
    return 0;
}
