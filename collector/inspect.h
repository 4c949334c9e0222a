/* inspect.h: looks at the node once, and prints on standard output. Neither call writes anything else, so both are
 * safe beside a running collector. */
#pragma once

#include "lib/program/settings.h"

/* What was found, and what cannot be measured. Returns 0, or JT_EXIT_SAID_NO if no job could be found here. */
int jt_inspect_check(const struct jt_settings *settings, struct jt_error *err);
/* One sample of each job, as JSON. */
int jt_inspect_once(const struct jt_settings *settings, struct jt_error *err);
