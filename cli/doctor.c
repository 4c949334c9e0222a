/* jobtally doctor. */
#include <errno.h>

#include "cli/command.h"
#include "cli/doctor/check.h"
#include "cli/output.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "reports/render/values.h"

static const struct jt_option options[] = {
    { "skip", "LIST", "leave out these checks" },
    { "timeout", "TIME", "longest wait for any one check (default: 30s)" },
    { "max-lag", "TIME", "longest that a record may wait in Kafka (default: 5m)" },
    { 0 },
};

/* The settings that have a flag here. */
static const struct {
    const char *flag;
    enum jt_setting setting;
} flags[] = { { "database", JT_SET_DATABASE },
              { "home", JT_SET_HOME },
              { "kafka-brokers", JT_SET_KAFKA_BROKERS },
              { "kafka-topic", JT_SET_KAFKA_TOPIC },
              { "kafka-group", JT_SET_KAFKA_GROUP } };

static int read_time(const struct jt_invocation *call, const char *flag, int64_t least, int64_t *ms,
                     struct jt_error *err)
{
    const char *text = jt_flag(call, flag);
    if (text)
        *ms = jt_parse_duration(text);
    if (*ms >= least && *ms <= JT_DAY)
        return 0;
    jt_fail(err, EINVAL, "--%s %s is not a time from %s to a day", flag, text, jt_format_duration(least).text);
    return jt_hint(err, "Use a number followed by s, m or h, such as 30s.");
}

/* The settings as a program would find them; or, if its file is bad, as we did. */
static const struct jt_settings *settings_of(const char *file, const struct jt_invocation *call,
                                             struct jt_settings *settings, struct jt_examination *exam)
{
    struct jt_error the_first_check_tells;
    int result = jt_settings_load(settings, file, exam->config_path, &the_first_check_tells);
    for (size_t i = 0; result == 0 && i < JT_COUNT(flags); i++)
        if (jt_flag(call, flags[i].flag))
            result =
                jt_settings_set(settings, flags[i].setting, jt_flag(call, flags[i].flag), &the_first_check_tells);
    exam->settings_in_doubt |= result < 0;
    return result < 0 ? &call->settings : settings;
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_examination exam = { .config_path = jt_flag(call, "config"),
                                   .timeout_ms = 30 * JT_SECOND,
                                   .lag_max_ms = 5 * JT_MINUTE };
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", err) < 0 ||
        read_time(call, "timeout", JT_SECOND, &exam.timeout_ms, err) < 0 ||
        read_time(call, "max-lag", 0, &exam.lag_max_ms, err) < 0)
        return jt_wrong_usage(err);
    struct jt_settings ingest = { 0 }, collector = { 0 };
    exam.ingest = settings_of("ingest.conf", call, &ingest, &exam);
    exam.collector = settings_of("collector.conf", call, &collector, &exam);
    jt_strings_split(&exam.skipped, jt_flag(call, "skip"), ",");
    jt_strings_sort_unique(&exam.skipped);
    json_t *document = jt_doctor_run(&exam, err);
    jt_strings_free(&exam.skipped);
    jt_settings_free(&collector);
    jt_settings_free(&ingest);
    if (!document)
        return jt_wrong_usage(err);
    int status = jt_number_at(document, "failed") > 0    ? JT_EXIT_SAID_NO
                 : jt_number_at(document, "unknown") > 0 ? JT_EXIT_FAILED
                                                         : JT_EXIT_DONE;
    return jt_output_write(&output, document, jt_doctor_text, err) < 0 ? -1 : status;
}

const struct jt_command jt_doctor_command = {
    .name = "doctor",
    .syntax = {
        .command = "jobtally doctor",
        .summary = "Check this installation, and say how to mend what is wrong.\n"
                   "It changes nothing. It exits with 3 if a check fails, or else with 1 if one could not be made.",
        .examples = "  jobtally doctor\n"
                    "  jobtally doctor --skip slurm,hardware --format json\n",
        .options = { options, jt_output_options },
        .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_KAFKA_BROKERS) |
                    JT_SETTING_BIT(JT_SET_KAFKA_TOPIC) | JT_SETTING_BIT(JT_SET_KAFKA_GROUP),
    },
    .run = run,
};
