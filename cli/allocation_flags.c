#include "cli/allocation_flags.h"

#include <errno.h>
#include <string.h>

#include "cli/ask.h"
#include "lib/base/number.h"
#include "lib/db/site.h"

int jt_flag_hours(const struct jt_invocation *call, const char *name, int64_t *amount_us, struct jt_error *err)
{
    return jt_hours_parse(name, jt_flag(call, name), amount_us, err);
}

int jt_flag_check_reason(const struct jt_invocation *call, struct jt_error *err)
{
    const char *reason = jt_flag(call, "reason");
    if (reason && reason[strspn(reason, " \t\n")])
        return 0;
    return jt_fail(err, EINVAL, "say why with --reason; it is kept, with your name");
}

int jt_flag_period(const struct jt_invocation *call, struct jt_db *db, struct jt_filter *period,
                   struct jt_error *err)
{
    g_autoptr(GTimeZone) zone = jt_site_zone(db, err);
    if (!zone)
        return -1;
    json_auto_t *parameters = jt_parameters_of(call, jt_period_options);
    return jt_filter_read(period, parameters, zone, err);
}

int jt_flag_moment(const struct jt_invocation *call, struct jt_db *db, const char *name, int64_t *time,
                   struct jt_error *err)
{
    *time = JT_UNKNOWN;
    if (!jt_flag(call, name))
        return 0;
    g_autoptr(GTimeZone) zone = jt_site_zone(db, err);
    if (!zone)
        return -1;
    *time = jt_moment_parse(jt_flag(call, name), zone, err);
    return jt_known(*time) ? 0 : -1;
}

int jt_flag_failure(const struct jt_error *err)
{
    return err->errnum == EINVAL ? jt_wrong_usage(err) : -1;
}
