/* jobtally-ingest: stores what collectors and the scheduler report, and charges it. */
#include "ingest/service.h"
#include "lib/base/log.h"
#include "lib/base/signals.h"
#include "lib/db/open.h"
#include "lib/http/server.h"
#include "lib/net/secret.h"
#include "lib/program/describe.h"
#include "lib/program/lifecycle.h"
#include "model/findings/settings.h"

static const struct jt_option options[] = {
    { "once", NULL, "read what is there now, charge it, and exit" },
    { "compact", NULL, "compact all samples now, and exit; with --once, after reading" },
    { 0 },
};

static int check_settings(struct jt_settings *settings, struct jt_error *err)
{
    if (jt_db_check_setting(settings, err) < 0 || jt_ingest_check_sources(settings, err) < 0)
        return -1;
    struct jt_cluster_keys keys;
    const char *key_file = settings->text[JT_SET_CLUSTER_KEY_FILE];
    if (settings->text[JT_SET_INGEST_LISTEN] && jt_cluster_keys_read(key_file, &keys, err) < 0)
        return -1;
    if (jt_http_try(settings, JT_SET_INGEST_LISTEN, true, true, err) < 0)
        return -1;
    return jt_http_try(settings, JT_SET_METRICS_LISTEN, false, false, err);
}

static const struct jt_syntax syntax = {
    .command = "jobtally-ingest",
    .summary =
        "Stores records from Kafka, HTTPS and spool directories, follows the scheduler, and charges each run.",
    .examples = "  jobtally-ingest --kafka-brokers kafka1:9092 --sacct sacct\n"
                "  jobtally-ingest --spool /var/spool/jobtally --once\n",
    .options = { options },
    .settings = JT_SETTING_BIT(JT_SET_DATABASE) | JT_SETTING_BIT(JT_SET_HOME) | JT_SETTING_BIT(JT_SET_SPOOL) |
                JT_SETTING_BIT(JT_SET_KAFKA_BROKERS) | JT_SETTING_BIT(JT_SET_KAFKA_TOPIC) |
                JT_SETTING_BIT(JT_SET_KAFKA_GROUP) | JT_SETTING_BIT(JT_SET_SACCT) |
                JT_SETTING_BIT(JT_SET_SACCT_INTERVAL) | JT_SETTING_BIT(JT_SET_SACCT_SINCE) |
                JT_SETTING_BIT(JT_SET_FOLLOW) | JT_SETTING_BIT(JT_SET_JOBCOMP_TOPIC) |
                JT_SETTING_BIT(JT_SET_INGEST_LISTEN) | JT_SETTING_BIT(JT_SET_CLUSTER_KEY_FILE) |
                JT_SETTING_BIT(JT_SET_TLS_CERTIFICATE) | JT_SETTING_BIT(JT_SET_TLS_KEY) |
                JT_SETTING_BIT(JT_SET_CLUSTER) | JT_SETTING_BIT(JT_SET_FINDINGS_AFTER) |
                JT_SETTING_BIT(JT_SET_METRICS_LISTEN) | JT_SETTING_BIT(JT_SET_COMPACT_INTERVAL) |
                JT_SETTING_BIT(JT_SET_FULL_DETAIL) | JT_SETTING_BIT(JT_SET_ENCODING),
    .own_file = "ingest.conf",
    .check = check_settings,
};

static int run(const struct jt_settings *settings, struct jt_error *err)
{
    return jt_ingest(settings, false, false, jt_lifecycle_stop_fd(), err);
}

/* A wrong schema shows in the first turn, which follows the first wait. */
static const struct jt_lifecycle lifecycle = { .run = run, .waits_before_ready = 1, .vet = jt_db_try };

int main(int argc, char **argv)
{
    jt_settings_check_findings_with(jt_finding_check_setting);
    struct jt_invocation call;
    int status;
    if (jt_describe_if_asked(argc, argv, JT_ONE_SYNTAX(&syntax)))
        return JT_EXIT_DONE;
    if (jt_invocation_read(&call, &syntax, argv + (argc > 0), &status)) {
        struct jt_error err;
        bool once = jt_flag(&call, "once"), compact = jt_flag(&call, "compact");
        int result = once || compact ? jt_ingest(&call.settings, once, compact, jt_stop_open(), &err)
                                     : jt_lifecycle_run(&lifecycle, &call, &err);
        if (result < 0)
            jt_log_error(&err);
        status = result ? JT_EXIT_FAILED : JT_EXIT_DONE;
    }
    jt_invocation_free(&call);
    return status;
}
