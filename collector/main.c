/* jobtally-collector: samples the Slurm jobs of one node. */
#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "collector/daemon.h"
#include "common/log.h"
#include "common/options.h"
#include "common/signals.h"
#include "common/slurm_conf.h"

#define DEFAULT_SPOOL "/var/spool/jobtally"

static const struct jt_syntax syntax = {
    .command = "jobtally-collector",
    .summary = "Samples the CPU, memory, I/O and AMD GPUs of each Slurm job on this node. Records go to the spool\n"
               "(default: " DEFAULT_SPOOL ") and, if brokers are named, on to Kafka.",
    .examples = "  jobtally-collector --kafka-brokers kafka1:9092,kafka2:9092\n"
                "  jobtally-collector --spool /shared/jobtally     # for jobtally-ingest --spool\n",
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
};

static int complete(struct jt_settings *settings, struct jt_error *err)
{
    if (!settings->text[JT_SET_SPOOL] && jt_settings_set(settings, JT_SET_SPOOL, DEFAULT_SPOOL, err) < 0)
        return -1;
    if (settings->text[JT_SET_CLUSTER])
        return 0;
    char *name = jt_slurm_cluster_name();
    int result = name ? jt_settings_set(settings, JT_SET_CLUSTER, name, err) : 0;
    free(name);
    if (result < 0 || settings->text[JT_SET_CLUSTER])
        return result;
    jt_fail(err, EINVAL, "the cluster's name is not set, and no slurm.conf was found to take it from");
    return jt_hint(
        err, "Give Slurm's ClusterName as --cluster NAME, or as cluster = NAME in /etc/jobtally/jobtally.conf.");
}

/* Each job keeps one descriptor open. */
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
    allow_many_jobs();
    if (jt_invocation_read(&call, &syntax, argv + (argc > 0), &status) &&
        (complete(&call.settings, &err) < 0 || jt_collect(&call.settings, jt_stop_open(), &err) < 0)) {
        jt_log_error(&err);
        status = JT_EXIT_FAILED;
    }
    jt_invocation_free(&call);
    return status;
}
