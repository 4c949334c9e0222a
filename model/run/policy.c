#include "model/run/policy.h"

#include "lib/base/units.h"

void jt_policy_init(struct jt_policy *policy, const struct jt_rate_book *rates, const struct jt_settings *settings)
{
    int64_t after = settings->number[JT_SET_FINDINGS_AFTER];
    int64_t usual = jt_parse_duration(jt_setting_catalogue[JT_SET_FINDINGS_AFTER].default_value);
    uint32_t digest = jt_finding_settings_digest(&settings->findings, after == usual ? 0 : (uint32_t)after + 1);
    /* Versions that come of settings lie far above any version of the rules alone. */
    int64_t apart = digest ? (INT64_C(1) << 20) + (digest * INT64_C(1009)) % 2000000011 : 0;
    *policy = (struct jt_policy){ rates, after, &settings->findings, JT_FINDINGS_VERSION + apart };
}
