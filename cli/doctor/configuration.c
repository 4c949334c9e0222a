/* The doctor's check of every program's settings on this host. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/doctor/check.h"
#include "lib/base/memory.h"

/* Nothing is opened: each service's secrets are for its own account. */
static void check_named_files(const struct jt_settings *settings, json_t *items)
{
    static const struct {
        enum jt_setting setting;
        mode_t forbidden;
    } files[] = { { JT_SET_CLUSTER_KEY_FILE, S_IRWXG | S_IRWXO },
                  { JT_SET_PROXY_SECRET_FILE, S_IRWXG | S_IRWXO },
                  { JT_SET_TOKEN_FILE, S_IRWXG | S_IRWXO },
                  { JT_SET_TLS_KEY, S_IRWXO },
                  { JT_SET_TLS_CERTIFICATE, 0 },
                  { JT_SET_CA_FILE, 0 } };
    for (size_t i = 0; i < JT_COUNT(files); i++) {
        const char *path = settings->text[files[i].setting];
        const char *key = jt_setting_catalogue[files[i].setting].key;
        struct stat status;
        if (!path)
            continue;
        if (stat(path, &status) < 0) { /* the path is not shown, in case it is the secret itself */
            bool denied = errno == EACCES;
            jt_check_say(items, denied ? JT_CHECK_UNKNOWN : JT_CHECK_FAILED,
                         denied ? "Run this as root." : "Make the file, or mend the setting.",
                         "cannot find the file that %s names: %m", key);
        } else if (status.st_mode & files[i].forbidden) {
            g_autofree char *fix =
                jt_format("Run: chmod 600 %s. If others may have read it, replace the secret.", path);
            jt_check_say(items, JT_CHECK_FAILED, fix, "%s holds a secret, but is open to others", path);
        }
    }
}

static void check_pairs(const struct jt_examination *exam, json_t *items)
{
    char *const *ingest = exam->ingest->text;
    char *const *collector = exam->collector->text;
    if ((ingest[JT_SET_INGEST_LISTEN] && !ingest[JT_SET_CLUSTER_KEY_FILE]) ||
        (collector[JT_SET_INGEST_URL] && !collector[JT_SET_CLUSTER_KEY_FILE]))
        jt_check_say(items, JT_CHECK_FAILED, "Set cluster_key_file at both ends; see docs/admins/transport.md.",
                     "records are to be posted, but without a key");
    if (ingest[JT_SET_KAFKA_BROKERS] && collector[JT_SET_KAFKA_BROKERS] && !collector[JT_SET_INGEST_URL] &&
        strcmp(ingest[JT_SET_KAFKA_TOPIC], collector[JT_SET_KAFKA_TOPIC]) != 0)
        jt_check_say(items, JT_CHECK_FAILED, "Set kafka_topic once, in jobtally.conf.",
                     "the collector writes to topic %s, but ingest reads %s", collector[JT_SET_KAFKA_TOPIC],
                     ingest[JT_SET_KAFKA_TOPIC]);
}

int jt_check_configuration(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    static const char *const own_files[] = { "ingest.conf", "collector.conf", "serve.conf" };
    for (size_t i = 0; i < JT_COUNT(own_files); i++) {
        jt_auto(jt_settings) settings = { 0 };
        if (jt_settings_load(&settings, own_files[i], exam->config_path, err) == 0) {
            check_named_files(&settings, items);
        } else {
            if (err->errnum == EACCES || !*err->hint)
                jt_error_advise(err, err->errnum == EACCES ? "Run this as root." : "Mend the file.");
            jt_check_say_error(items, err->errnum == EACCES ? JT_CHECK_UNKNOWN : JT_CHECK_FAILED, err);
        }
    }
    check_pairs(exam, items);
    jt_check_say(items, JT_CHECK_OK, NULL,
                 "the settings files can be read; each service's --check-config also tries its keys and addresses");
    return 0;
}
