#include "reports/pages.h"

#include <glib.h>

#include "reports/page/writers.h"
#include "reports/values.h"

static void add_style(struct jt_buffer *out)
{
    jt_html_add_style(out);
    jt_buffer_puts(out, "body.wide{max-width:92rem}nav{display:flex;gap:1.2rem;align-items:baseline;"
                        "border-bottom:1px solid var(--rule);padding-bottom:.6rem;margin-bottom:1rem}"
                        "nav form{margin-left:auto}.wide main{overflow-x:auto}"
                        "input,button{font:inherit}input{width:min(24rem,90%)}");
}

static void add_url_part(struct jt_buffer *out, const char *before, const char *text)
{
    char *escaped = g_uri_escape_string(text, NULL, FALSE);
    jt_buffer_printf(out, "%s%s", before, escaped);
    g_free(escaped);
}

static void set_headers(struct jt_http_reply *reply, const char *style)
{
    guint8 digest[32];
    GChecksum *checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)style, -1);
    g_checksum_get_digest(checksum, digest, &(gsize){ sizeof digest });
    char *hash = g_base64_encode(digest, sizeof digest);
    char *policy = g_strdup_printf("default-src 'none'; style-src 'sha256-%s'; img-src data:; form-action 'self'; "
                                   "frame-ancestors 'none'; base-uri 'none'",
                                   hash);
    jt_http_set(reply, "Content-Security-Policy", policy);
    jt_http_set(reply, "Content-Type", "text/html; charset=utf-8");
    g_free(policy);
    g_free(hash);
    g_checksum_free(checksum);
}

static void open_frame(struct jt_http_reply *reply, unsigned status, const char *title, bool signed_in, bool wide)
{
    struct jt_buffer *out = &reply->body, style = { 0 };
    add_style(&style);
    reply->status = status;
    set_headers(reply, style.data);
    jt_buffer_puts(
        out, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
             "<meta name=\"viewport\" content=\"width=device-width\"><link rel=\"icon\" href=\"data:,\"><title>");
    jt_html_add_text(title, out);
    jt_buffer_printf(out, " - jobtally</title><style>%s</style></head>\n<body%s><nav><strong>jobtally</strong>",
                     style.data, wide ? " class=\"wide\"" : "");
    jt_buffer_free(&style);
    if (signed_in)
        jt_buffer_puts(out, "<a href=\"/\">Jobs</a><a href=\"/usage\">Usage</a>"
                            "<form method=\"post\" action=\"/sign-out\"><button>Sign out</button></form>");
    jt_buffer_puts(out, "</nav>\n<main>");
}

static void begin(struct jt_http_reply *reply, unsigned status, const char *title, bool signed_in)
{
    struct jt_buffer *out = &reply->body;
    open_frame(reply, status, title, signed_in, true);
    jt_buffer_puts(out, "<h1>");
    jt_html_add_text(title, out);
    jt_buffer_puts(out, "</h1>\n");
}

static void end(struct jt_http_reply *reply)
{
    jt_buffer_puts(&reply->body, "</main></body></html>\n");
}

void jt_page_sign_in(struct jt_http_reply *reply, unsigned status, const char *complaint)
{
    begin(reply, status, "Sign in", false);
    if (complaint)
        jt_buffer_printf(&reply->body, "<p role=\"alert\">%s</p>\n", complaint);
    jt_buffer_puts(
        &reply->body,
        "<form method=\"post\" action=\"/sign-in\"><p><label>Token "
        "<input name=\"token\" type=\"password\" required autofocus></label> <button>Sign in</button></p></form>\n"
        "<p>An admin makes one with <code>jobtally token create</code>.</p>\n");
    end(reply);
}

static void add_job_row(struct jt_buffer *out, const json_t *job)
{
    jt_buffer_puts(out, "<tr>");
    for (const struct jt_heading *h = jt_job_headings; h->title; h++) {
        char *cell = jt_cell(job, h->path, h->kind);
        jt_buffer_puts(out, h->kind >= JT_CELL_NUMBER ? "<td class=\"n\">" : "<td>");
        if (h == jt_job_headings) {
            add_url_part(out, "<a href=\"/jobs/", jt_text_at(job, "cluster"));
            add_url_part(out, "/", jt_text_at(job, "job_id"));
            add_url_part(out, "?at=", jt_text_at(job, "start"));
            if (jt_text_at(job, "user"))
                add_url_part(out, "&amp;user=", jt_text_at(job, "user"));
            jt_buffer_puts(out, "\">");
        }
        jt_html_add_text(cell, out);
        jt_buffer_puts(out, h == jt_job_headings ? "</a></td>" : "</td>");
        free(cell);
    }
    jt_buffer_puts(out, "</tr>\n");
}

void jt_page_jobs(struct jt_http_reply *reply, const json_t *page, const json_t *parameters)
{
    struct jt_buffer *out = &reply->body;
    const json_t *jobs = jt_json_at(page, "jobs");
    begin(reply, 200, "Jobs", true);
    jt_buffer_puts(out, "<table><tr>");
    for (const struct jt_heading *h = jt_job_headings; h->title; h++)
        jt_buffer_printf(out, "<th%s>%s</th>", h->kind >= JT_CELL_NUMBER ? " class=\"n\"" : "", h->title);
    jt_buffer_puts(out, "</tr>\n");
    for (size_t i = 0; i < json_array_size(jobs); i++)
        add_job_row(out, json_array_get(jobs, i));
    jt_buffer_printf(out, "</table>\n%s", json_array_size(jobs) ? "" : "<p>No jobs match.</p>\n");
    if (jt_text_at(page, "next_cursor")) {
        const char *name;
        json_t *value;
        add_url_part(out, "<p><a href=\"/?cursor=", jt_text_at(page, "next_cursor"));
        json_object_foreach ((json_t *)parameters, name, value)
            if (!jt_text_equal(name, "cursor")) {
                add_url_part(out, "&amp;", name);
                add_url_part(out, "=", json_string_value(value));
            }
        jt_buffer_puts(out, "\">Older jobs</a></p>\n");
    }
    end(reply);
}

void jt_page_report(struct jt_http_reply *reply, const struct jt_page *page)
{
    open_frame(reply, 200, page->title, true, false);
    jt_html_add_page(page, &reply->body);
    end(reply);
}

void jt_page_text(struct jt_http_reply *reply, unsigned status, const char *title, const char *text)
{
    begin(reply, status, title, true);
    jt_buffer_puts(&reply->body, "<pre>");
    jt_html_add_text(text, &reply->body);
    jt_buffer_puts(&reply->body, "</pre>\n");
    end(reply);
}
