#include "cli/dump_options.h"

#include <errno.h>

#include "ingest/readers/reader.h"

const struct jt_option jt_dump_options[] = {
    { "cluster", "NAME", "for records that name none (default: slurm, pbs or swf)" },
    { "timezone", "ZONE", "of times that name none (default: the site's)" },
    { "columns", "LIST", "sacct's field names, for text without a header" },
    { 0 },
};

int jt_dump_options_read(const struct jt_invocation *call, GTimeZone **zone, struct jt_error *err)
{
    const char *cluster = jt_flag(call, "cluster"), *name = jt_flag(call, "timezone");
    *zone = NULL;
    if (jt_read_options_check(call->settings.text[JT_SET_DELIMITER], call->settings.text[JT_SET_TIME_FORMAT], err) <
        0)
        return -1;
    if (cluster && !jt_text_is_name(cluster)) {
        jt_fail(err, EINVAL, "--cluster %s cannot be a cluster's name", cluster);
        return jt_hint(err, JT_NAME_RULE);
    }
    *zone = name ? g_time_zone_new_identifier(name) : NULL;
    if (!name || *zone)
        return 0;
    jt_fail(err, EINVAL, "there is no time zone \"%s\"", name);
    return jt_hint(err, "Use a name from the tz database, such as Europe/Berlin or UTC.");
}
