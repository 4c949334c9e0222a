/* comparison_page.h: jobs side by side, as a page. */
#pragma once

#include "reports/render/page.h"

/* Fills an empty page. `columns` are those of the comparison's jobs. */
void jt_comparison_page(struct jt_page *page, const json_t *comparison, const struct jt_list_column *columns);
