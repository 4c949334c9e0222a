/* jobtally-collector: samples the jobs of one node. */
#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "collector/daemon.h"
#include "collector/inspect.h"
#include "collector/ship/shipper.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/net/kafka.h"
#include "lib/program/describe.h"
#include "lib/program/lifecycle.h"
#include "lib/program/slurm_conf.h"
#include "record/record.h"

#define DEFAULT_SPOOL "/var/spool/jobtally"

static const struct jt_option options[] = {
    { "check", NULL, "say what can be measured on this node and what cannot, and exit" },
    { "once", NULL, "print one sample of each job as JSON, and exit" },
    { 0 },
};

static int check_settings(struct jt_settings *settings, struct jt_error *err);

static const struct jt_syntax syntax = {
    .command = "jobtally-collector",
    .summary =
        "Samples the CPU, memory, I/O and GPUs of each Slurm or PBS job on this node, or of its own container.\n"
        "Records go to the spool (default: " DEFAULT_SPOOL "), and on to Kafka or ingest if one is named.",
    .examples = "  jobtally-collector --kafka-brokers kafka1:9092,kafka2:9092\n"
                "  jobtally-collector --spool /shared/jobtally     # for jobtally-ingest --spool\n"
                "  jobtally-collector --scheduler container --job-id case7\n"
                "  jobtally-collector --check\n",
    .options = { options },
    .settings = JT_SETTING_BIT(JT_SET_CLUSTER) | JT_SETTING_BIT(JT_SET_HOST) | JT_SETTING_BIT(JT_SET_SPOOL) |
                JT_SETTING_BIT(JT_SET_SPOOL_LIMIT) | JT_SETTING_BIT(JT_SET_KAFKA_BROKERS) |
                JT_SETTING_BIT(JT_SET_KAFKA_TOPIC) | JT_SETTING_BIT(JT_SET_INTERVAL) |
                JT_SETTING_BIT(JT_SET_SHIP_INTERVAL) | JT_SETTING_BIT(JT_SET_CGROUP_ROOT) |
                JT_SETTING_BIT(JT_SET_SYSFS_ROOT) | JT_SETTING_BIT(JT_SET_HOOK_DIR) |
                JT_SETTING_BIT(JT_SET_SCHEDULER) | JT_SETTING_BIT(JT_SET_JOB_ID) | JT_SETTING_BIT(JT_SET_PBS_HOME) |
                JT_SETTING_BIT(JT_SET_PROC_ROOT) | JT_SETTING_BIT(JT_SET_NVML_LIBRARY) |
                JT_SETTING_BIT(JT_SET_MMPMON) | JT_SETTING_BIT(JT_SET_INGEST_URL) |
                JT_SETTING_BIT(JT_SET_CLUSTER_KEY_FILE) | JT_SETTING_BIT(JT_SET_CA_FILE),
    .own_file = "collector.conf",
    .check = check_settings,
};

static const struct jt_lifecycle lifecycle = {
    .run = jt_collect,
    /* These say where the checkpoint is, and whose totals it holds. */
    .fixed = JT_SETTING_BIT(JT_SET_CLUSTER) | JT_SETTING_BIT(JT_SET_HOST) | JT_SETTING_BIT(JT_SET_SPOOL) |
             JT_SETTING_BIT(JT_SET_SCHEDULER) | JT_SETTING_BIT(JT_SET_JOB_ID) | JT_SETTING_BIT(JT_SET_CGROUP_ROOT),
};

static int fall_back(struct jt_settings *settings, enum jt_setting setting, const char *value, struct jt_error *err)
{
    return settings->text[setting] || !value ? 0 : jt_settings_set(settings, setting, value, err);
}

/* A container's run is a self run, like those of `jobtally run`, and goes where they go. */
static int complete_container(struct jt_settings *settings, struct jt_error *err)
{
    if (settings->text[JT_SET_KAFKA_BROKERS] || settings->text[JT_SET_INGEST_URL]) {
        jt_fail(err, EINVAL, "a container's run must travel in a file, whose owner says whose it is");
        return jt_hint(err, "Leave out kafka_brokers and ingest_url, and give a spool that ingest reads.");
    }
    char *spool = settings->text[JT_SET_HOME] ? jt_format("%s/spool", settings->text[JT_SET_HOME]) : NULL;
    int result = fall_back(settings, JT_SET_SPOOL, spool, err);
    free(spool);
    return result < 0 ? -1 : fall_back(settings, JT_SET_CLUSTER, JT_LOCAL_CLUSTER, err);
}

static int complete(struct jt_settings *settings, bool only_looking, struct jt_error *err)
{
    const char *scheduler = settings->text[JT_SET_SCHEDULER];
    bool pbs = jt_text_equal(scheduler, "pbs"), container = jt_text_equal(scheduler, "container");
    if (!pbs && !container && !jt_text_equal(scheduler, "slurm") && !jt_text_equal(scheduler, "auto")) {
        jt_fail(err, EINVAL, "scheduler = \"%s\" is not known", scheduler);
        return jt_hint(err, "Use auto, slurm, pbs or container.");
    }
    if ((container && complete_container(settings, err) < 0) ||
        fall_back(settings, JT_SET_SPOOL, DEFAULT_SPOOL, err) < 0)
        return -1;
    char *name = settings->text[JT_SET_CLUSTER] || pbs ? NULL : jt_slurm_cluster_name();
    int result = fall_back(settings, JT_SET_CLUSTER,
                           name           ? name
                           : pbs          ? "pbs"
                           : only_looking ? "unnamed"
                                          : NULL,
                           err);
    free(name);
    if (result < 0 || settings->text[JT_SET_CLUSTER])
        return result;
    jt_fail(err, EINVAL, "the cluster's name is not set, and no slurm.conf was found to take it from");
    return jt_hint(
        err, "Give Slurm's ClusterName as --cluster NAME, or as cluster = NAME in /etc/jobtally/jobtally.conf.");
}

static int check_settings(struct jt_settings *settings, struct jt_error *err)
{
    if (complete(settings, false, err) < 0)
        return -1;
    struct jt_shipper *shipper;
    struct jt_settings offline = jt_kafka_offline(settings);
    int result = jt_shipper_open(&shipper, &offline, -1, err);
    jt_shipper_close(shipper);
    return result;
}

/* Returns the exit status, or -1. */
static int work(struct jt_invocation *call, struct jt_error *err)
{
    bool check = jt_flag(call, "check"), once = jt_flag(call, "once");
    if (complete(&call->settings, check || once, err) < 0)
        return -1;
    if (check)
        return jt_inspect_check(&call->settings, err);
    return once ? jt_inspect_once(&call->settings, err) : jt_lifecycle_run(&lifecycle, call, err);
}

/* Each job keeps up to twenty descriptors open. */
static void allow_many_jobs(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int main(int argc, char **argv)
{
    struct jt_invocation call;
    struct jt_error err;
    int status;
    if (jt_describe_if_asked(argc, argv, JT_ONE_SYNTAX(&syntax)))
        return JT_EXIT_DONE;
    allow_many_jobs();
    if (jt_invocation_read(&call, &syntax, argv + (argc > 0), &status) && (status = work(&call, &err)) < 0) {
        jt_log_error(&err);
        status = JT_EXIT_FAILED;
    }
    jt_invocation_free(&call);
    return status;
}
