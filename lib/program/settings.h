/* settings.h: one catalogue of settings for all programs. The first of these that has a value wins: a flag, a
 * JOBTALLY_* variable, --config FILE, the user's files, the files in /etc/jobtally. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

enum jt_setting {
    JT_SET_DATABASE,
    JT_SET_HOME,
    JT_SET_FINDINGS_AFTER,
    JT_SET_LISTEN,
    JT_SET_CLUSTER,
    JT_SET_HOST,
    JT_SET_SPOOL,
    JT_SET_SPOOL_LIMIT,
    JT_SET_KAFKA_BROKERS,
    JT_SET_KAFKA_TOPIC,
    JT_SET_KAFKA_GROUP,
    JT_SET_INTERVAL,
    JT_SET_SHIP_INTERVAL,
    JT_SET_CGROUP_ROOT,
    JT_SET_SYSFS_ROOT,
    JT_SET_HOOK_DIR,
    JT_SET_SACCT,
    JT_SET_SACCT_INTERVAL,
    JT_SET_SACCT_SINCE,
    JT_SET_FOLLOW,
    JT_SET_JOBCOMP_TOPIC,
    JT_SET_SCHEDULER,
    JT_SET_JOB_ID,
    JT_SET_PBS_HOME,
    JT_SET_PROC_ROOT,
    JT_SET_NVML_LIBRARY,
    JT_SET_MMPMON,
    JT_SET_INGEST_URL,
    JT_SET_INGEST_LISTEN,
    JT_SET_CLUSTER_KEY_FILE,
    JT_SET_CA_FILE,
    JT_SET_TLS_CERTIFICATE,
    JT_SET_TLS_KEY,
    JT_SET_SERVER,
    JT_SET_TOKEN_FILE,
    JT_SET_PROXY_USER_HEADER,
    JT_SET_PROXY_SECRET_FILE,
    JT_SET_ADMINS,
    JT_SET_MUNGE_SOCKET,
    JT_SET_SOCKET,
    JT_SET_PUBLIC_URL,
    JT_SET_CORS_ORIGINS,
    JT_SET_CONNECTION_LIMIT,
    JT_SET_REQUEST_RATE,
    JT_SET_QUERY_TIMEOUT,
    JT_SET_METRICS_LISTEN,
    JT_SET_COMPACT_INTERVAL,
    JT_SET_FULL_DETAIL,
    JT_SET_ENCODING,
    JT_SETTING_COUNT
};
_Static_assert(JT_SETTING_COUNT <= 64, "a set of settings is one uint64_t");
#define JT_SETTING_BIT(setting) (UINT64_C(1) << (setting))

struct jt_setting_info {
    const char *key, *value_name, *default_value, *help;
    enum { JT_SETTING_TEXT, JT_SETTING_NAME, JT_SETTING_DURATION, JT_SETTING_SIZE, JT_SETTING_NUMBER } kind;
    int64_t least, most; /* for durations, sizes and numbers */
};
extern const struct jt_setting_info jt_setting_catalogue[JT_SETTING_COUNT];

/* Starts as { 0 }. Read-only once loaded, so threads may share it. */
struct jt_settings {
    char *text[JT_SETTING_COUNT];     /* NULL if not set and without a default */
    int64_t number[JT_SETTING_COUNT]; /* milliseconds, bytes or a count */
    struct jt_strings kafka;          /* the [kafka] section: key, value, place, key, value, place ... */
    struct jt_strings findings;       /* the [finding ID] sections: id, key, value, id, key, value ... */
};

/* Checks a line of a section [finding ID], or only the id if key is NULL. A program that uses findings names its
 * check before it loads any settings. Any other program passes over those sections. */
typedef int jt_finding_check(const char *id, const char *key, const char *value, struct jt_error *err);
void jt_settings_check_findings_with(jt_finding_check *check);

/* Checks and stores one value. An empty one restores the default. */
int jt_settings_set(struct jt_settings *settings, enum jt_setting setting, const char *value, struct jt_error *err);
/* Takes in everything but the flags. In each directory it reads jobtally.conf, then own_file unless that is
 * NULL. config_path may be NULL. */
int jt_settings_load(struct jt_settings *settings, const char *own_file, const char *config_path,
                     struct jt_error *err);
void jt_settings_free(struct jt_settings *settings);
/* The home directory, or NULL if the account has none and no setting names one. */
const char *jt_home(const struct jt_settings *settings, struct jt_error *err);
