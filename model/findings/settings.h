/* settings.h: what the [finding ID] sections of the settings mean. `sections` holds their lines as text, in the
 * order read: id, key, value, id, key, value ... The last value of a key wins, and an empty one is the default. */
#pragma once

#include "model/findings/finding.h"

/* Checks one line, or only the id if key is NULL. The other functions take only lines that passed. */
int jt_finding_check_setting(const char *id, const char *key, const char *value, struct jt_error *err);
void jt_policy_init(struct jt_policy *policy, const struct jt_rate_book *rates, int64_t findings_after_ms,
                    const struct jt_strings *sections);
bool jt_finding_is_on(const struct jt_strings *sections, const char *id);
/* The site's help page for a finding, or NULL. It is looked up when the finding is shown, and never stored. */
const char *jt_finding_link(const struct jt_strings *sections, const char *id);
