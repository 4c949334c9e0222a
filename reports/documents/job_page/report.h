/* report.h: a job's document as a page. Both fill an empty page, which needs the document no longer. */
#pragma once

#include "reports/documents/series/document.h"
#include "reports/render/page.h"

/* For HTML and PDF. If the samples cannot be read, it says so in place of the charts. */
void jt_job_page(struct jt_page *page, const json_t *job, struct jt_samples samples);
/* One screen of text for an ordinary job. samples, for sparklines, may be NULL. */
void jt_job_brief(struct jt_page *page, const json_t *job, const struct jt_samples *samples);
char *jt_job_text(const json_t *job); /* that screen as plain text, for the caller to free */
