/* burn_down_page.h: balances as figures and charts. */
#pragma once

#include "reports/render/page.h"

/* Adds a section for each balance of the array. A served page's link_for is asked for "account" and "jobs". */
void jt_burn_down_page(struct jt_page *page, const json_t *balances);
