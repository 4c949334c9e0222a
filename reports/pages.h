/* pages.h: the web pages. They hold no script, and every value in them is escaped. */
#pragma once

#include "common/http/server.h"
#include "reports/page/page.h"

/* complaint may be NULL. */
void jt_page_sign_in(struct jt_http_reply *reply, unsigned status, const char *complaint);
/* parameters are the request's, for the link to the next page. */
void jt_page_jobs(struct jt_http_reply *reply, const json_t *page, const json_t *parameters);
void jt_page_report(struct jt_http_reply *reply, const struct jt_page *page);
void jt_page_text(struct jt_http_reply *reply, unsigned status, const char *title, const char *text);
