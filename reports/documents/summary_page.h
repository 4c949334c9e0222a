/* summary_page.h: pages that add up a period, from the documents of the usage and summary questions. */
#pragma once

#include "reports/render/page.h"

/* Fills an empty page. */
void jt_summary_page(struct jt_page *page, const json_t *summary);

/* These take a summary too, since it has every key of the usage document. */
bool jt_usage_is_empty(const json_t *usage);
void jt_usage_add_totals(struct jt_page *page, const json_t *usage);  /* with the subtitle */
void jt_usage_add_running(struct jt_page *page, const json_t *usage); /* a sentence on what is not counted yet */
void jt_usage_say_empty(struct jt_page *page);
/* Who and which findings waste the most. */
void jt_summary_add_waste(struct jt_page *page, const json_t *summary);
