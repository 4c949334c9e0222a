/* What every page has round its content. */
#include "lib/base/memory.h"
#include "reports/render/writers.h"
#include "reports/server/web/view.h"

extern const char jt_web_css[], jt_web_js[];

static void set_policy(struct jt_http_reply *reply, const char *style)
{
    guint8 digest[32];
    GChecksum *checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)style, -1);
    g_checksum_get_digest(checksum, digest, &(gsize){ sizeof digest });
    char *hash = g_base64_encode(digest, sizeof digest);
    char *policy = jt_format("default-src 'none'; style-src 'sha256-%s'; script-src 'self'; connect-src 'self'; "
                             "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
                             hash);
    jt_http_set(reply, "Content-Security-Policy", policy);
    free(policy);
    g_free(hash);
    g_checksum_free(checksum);
}

static void add_head(struct jt_view *view, struct jt_buffer *out)
{
    struct jt_buffer style = { 0 };
    jt_html_add_style(&style);
    jt_buffer_puts(&style, jt_web_css);
    set_policy(view->call->reply, style.data);
    jt_html_add_head(view->page.title, style.data, out);
    jt_html_add_element(out, "<script defer src=\"", jt_view_link(view, "/web.js", NULL), "\"></script></head>\n");
    jt_buffer_free(&style);
}

static void add_navigation(struct jt_view *view, struct jt_buffer *out)
{
    const struct jt_viewer *viewer = view->call->viewer;
    const struct jt_route *route = view->call->route;
    bool admin = jt_viewer_is_admin(viewer);
    const struct jt_link all[] = {
        { "Jobs", "/" },
        { "My summary", jt_web_person(viewer) ? "/user"
                        : admin               ? NULL
                                              : "/account" },
        { "Usage", "/usage" },
        { "Allocations", "/allocations" },
        { "Compare", "/compare" },
        { "Cluster", admin ? "/cluster" : NULL },
        { "Waste", admin ? "/waste" : NULL },
        { "Nodes", admin ? "/nodes" : NULL },
        { "Audit", admin ? "/audit" : NULL },
    };
    const char *section = view->section ? view->section : route ? route->path : "";
    struct jt_block links = { JT_BLOCK_LINKS };
    for (const struct jt_link *link = all; link < all + JT_COUNT(all); link++)
        if (link->target)
            jt_page_add_link(&view->page, &links,
                             (struct jt_link){ link->text, jt_view_link(view, link->target, NULL),
                                               jt_text_equal(link->target, section) });
    jt_buffer_puts(out, "<nav>");
    jt_html_add_links(&links, out);
    jt_html_add_element(out, "</nav><form method=\"post\" action=\"", jt_view_link(view, "/sign-out", NULL), "\">");
    jt_html_add_element(out, "<span class=\"faint\">",
                        viewer->name ? jt_page_clip(&view->page, viewer->name, 24) : NULL, "</span>");
    jt_buffer_puts(out, "<button>Sign out</button></form>");
}

void jt_view_send(struct jt_view *view, unsigned status)
{
    struct jt_buffer *out = &view->call->reply->body;
    jt_http_send(view->call->reply, status, "text/html; charset=utf-8", "");
    add_head(view, out);
    jt_buffer_puts(out, "<body><header><div><a class=\"skip\" href=\"#main\">Skip to the content</a>"
                        "<strong>jobtally</strong>");
    if (view->call->viewer)
        add_navigation(view, out);
    jt_buffer_puts(out, "</div></header>\n");
    if (view->refresh_seconds)
        jt_buffer_printf(out,
                         "<p id=\"stale\" role=\"status\" hidden>This page is out of date: it could not be fetched "
                         "again. Reload it to see why.</p><main id=\"main\" data-refresh=\"%u\">",
                         view->refresh_seconds);
    else
        jt_buffer_puts(out, "<main id=\"main\">");
    jt_html_add_page(&view->page, out);
    jt_buffer_puts(out, "</main></body></html>\n");
}

int jt_web_send_script(struct jt_call *call, struct jt_error *err)
{
    (void)err;
    jt_http_send(call->reply, 200, "text/javascript; charset=utf-8", jt_web_js);
    return 0;
}
