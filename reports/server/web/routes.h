/* routes.h: the web front, whose routes are jt_web_routes. */
#pragma once

#include "reports/server/route.h"

/* Fills the empty reply of a route for browsers. 401 is for one who has not signed in. err is fit to be shown. The
 * call need not have a route. */
void jt_web_refuse(struct jt_call *call, unsigned status, const struct jt_error *err);
