#include "lib/program/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/identity.h"
#include "lib/base/ini_file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/program/passwords.h"

#define ROW(id, ...) { __VA_ARGS__ },
const struct jt_setting_info jt_setting_catalogue[JT_SETTING_COUNT] = { JT_SETTINGS(ROW) };

char *jt_setting_range(const struct jt_setting_info *info)
{
    if (info->kind == JT_SETTING_DURATION)
        return jt_format("%s to %s", jt_format_duration(info->least).text, jt_format_duration(info->most).text);
    if (info->kind == JT_SETTING_SIZE)
        return jt_format("%s to %s", jt_format_size(info->least).text, jt_format_size(info->most).text);
    return info->kind == JT_SETTING_NUMBER ? jt_format("%" PRId64 " to %" PRId64, info->least, info->most) : NULL;
}

static int parse_value(const struct jt_setting_info *info, const char *value, int64_t *number, struct jt_error *err)
{
    if (info->kind == JT_SETTING_NAME && !jt_text_is_name(value)) {
        jt_fail(err, EINVAL, "%s = \"%s\" is not a name", info->key, value);
        return jt_hint(err, JT_NAME_RULE);
    }
    jt_autofree char *range = jt_setting_range(info);
    if (!range)
        return 0;
    bool duration = info->kind == JT_SETTING_DURATION, count = info->kind == JT_SETTING_NUMBER;
    if (count)
        *number = jt_parse_count(value);
    else
        *number = duration ? jt_parse_duration(value) : jt_parse_size(value, 1);
    if (*number >= info->least && *number <= info->most)
        return 0;
    if (!count && !jt_known(*number)) {
        jt_fail(err, EINVAL, "%s = \"%s\" is not a %s", info->key, value, duration ? "duration" : "size");
        return jt_hint(err, "Use a number followed by %s, such as \"%s\".", duration ? "s, m or h" : "K, M or G",
                       info->default_value);
    }
    jt_fail(err, EINVAL, "%s = \"%s\" is %s", info->key, value, count ? "not a number in range" : "out of range");
    return jt_hint(err, "Use a %s from %s.", count ? "whole number" : "value", range);
}

int jt_settings_set(struct jt_settings *settings, enum jt_setting setting, const char *value, struct jt_error *err)
{
    const struct jt_setting_info *info = &jt_setting_catalogue[setting];
    if (!*value)
        value = info->default_value;
    if (value && parse_value(info, value, &settings->number[setting], err) < 0)
        return -1;
    free(settings->text[setting]);
    settings->text[setting] = jt_strdup(value);
    return 0;
}

static jt_finding_check *check_finding;

void jt_settings_check_findings_with(jt_finding_check *check)
{
    check_finding = check;
}

static void push_three(struct jt_strings *list, const char *first, const char *second, const char *third)
{
    jt_strings_push(list, jt_strdup(first));
    jt_strings_push(list, jt_strdup(second));
    jt_strings_push(list, jt_strdup(third));
}

struct reading {
    struct jt_settings *settings;
    const char *path;
    bool has_database_password, has_kafka_secret;
};

static int take_line(void *context, const char *section, const char *key, const char *value, struct jt_error *err)
{
    struct reading *reading = context;
    if (strncasecmp(section, "finding ", strlen("finding ")) == 0) {
        const char *id = section + strlen("finding ");
        id += strspn(id, " ");
        if (check_finding && check_finding(id, key, value, err) < 0)
            return -1;
        if (check_finding && key)
            push_three(&reading->settings->findings, id, key, value);
        return 0;
    }
    if (strcasecmp(section, "kafka") == 0) {
        if (key)
            push_three(&reading->settings->kafka, key, value, reading->path);
        reading->has_kafka_secret |= key && *value && jt_kafka_is_secret(key);
        return 0;
    }
    if (*section) {
        jt_fail(err, EINVAL, "there is no section [%s]", section);
        return jt_hint(err, "Settings stand before any section. The sections are [kafka] and [finding ID].");
    }
    if (!key)
        return 0;
    if (strcmp(key, jt_setting_catalogue[JT_SET_DATABASE].key) == 0)
        reading->has_database_password |= jt_database_has_password(value);
    struct jt_nearest nearest = { .typed = key };
    for (enum jt_setting i = 0; i < JT_SETTING_COUNT; i++) {
        if (strcmp(key, jt_setting_catalogue[i].key) == 0)
            return jt_settings_set(reading->settings, i, value, err);
        jt_nearest_offer(&nearest, jt_setting_catalogue[i].key);
    }
    jt_fail(err, EINVAL, "there is no setting \"%s\"", key);
    if (nearest.best)
        return jt_hint(err, "Did you mean \"%s\"?", nearest.best);
    return jt_hint(err, "The settings are listed in docs/admins/configuration.md.");
}

/* Unlike a key file, it may belong to another user: root's doctor reads the services' files. */
static int check_private(const struct reading *reading, struct jt_error *err)
{
    const char *path = reading->path;
    struct stat status;
    if (!reading->has_database_password && !reading->has_kafka_secret)
        return 0;
    if (stat(path, &status) < 0)
        return jt_fail_errno(err, "cannot read %s", path);
    if (!(status.st_mode & (S_IRWXG | S_IRWXO)))
        return 0;
    bool kafka = reading->has_kafka_secret;
    jt_fail(err, EPERM, "%s holds %s, but is open to others (mode %03o)", path,
            kafka ? "a secret in [kafka]" : "the database's password", status.st_mode & 0777);
    return jt_hint(err,
                   "Give it to the user that reads it, and run: chmod 600 %s. If several users need the file, move "
                   "%s. If others may have read it, replace the secret.",
                   path,
                   kafka ? "[kafka] to collector.conf and ingest.conf" : "the password to each one's .pgpass");
}

static int read_file(struct jt_settings *settings, const char *path, struct jt_error *err)
{
    jt_autofree char *text = jt_ini_load(path, NULL, err);
    if (!text && err->errnum == EILSEQ)
        return jt_hint(err, "Save it as UTF-8. --encoding does not apply to settings files.");
    struct reading reading = { settings, path };
    if (!text || jt_ini_parse(path, text, take_line, &reading, err) < 0)
        return -1;
    return check_private(&reading, err);
}

static int read_directory(struct jt_settings *settings, const char *directory, const char *own_file,
                          struct jt_error *err)
{
    const char *names[] = { "jobtally.conf", own_file };
    for (size_t i = 0; directory && i < JT_COUNT(names) && names[i]; i++) {
        jt_autofree char *path = jt_format("%s/%s", directory, names[i]);
        if (access(path, F_OK) == 0 && read_file(settings, path, err) < 0)
            return -1;
    }
    return 0;
}

/* NULL for an account without a home directory. */
static char *xdg_directory(const char *variable, const char *below_home)
{
    const char *base = getenv(variable), *home = getenv("HOME");
    if (base && *base == '/')
        return jt_format("%s/jobtally", base);
    return home && *home ? jt_format("%s/%s/jobtally", home, below_home) : NULL;
}

/* Docker and Kubernetes give a uid that has no user name "/" as its home, where it cannot write. It gets a
 * temporary directory, unless someone else has taken that name. */
static char *default_home(void)
{
    char *usual = xdg_directory("XDG_DATA_HOME", ".local/share");
    const char *temporary = getenv("TMPDIR");
    bool is_homeless =
        !usual || (jt_text_after(usual, "//.local/") && access(usual, F_OK) < 0 && access("/", W_OK) < 0);
    if (!is_homeless || jt_user_has_name(geteuid()))
        return usual;
    jt_autofree char *path =
        jt_format("%s/jobtally-%u", temporary && *temporary == '/' ? temporary : "/tmp", geteuid());
    struct stat status;
    mkdir(path, 0700);
    if (lstat(path, &status) < 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return usual;
    free(usual);
    return jt_strdup(path);
}

static int read_files_and_variables(struct jt_settings *settings, const char *own_file, const char *config_path,
                                    struct jt_error *err)
{
    for (enum jt_setting i = 0; i < JT_SETTING_COUNT; i++)
        if (jt_settings_set(settings, i, "", err) < 0)
            return -1;
    jt_autofree char *user_directory = xdg_directory("XDG_CONFIG_HOME", ".config");
    if (read_directory(settings, "/etc/jobtally", own_file, err) < 0 ||
        read_directory(settings, user_directory, own_file, err) < 0 ||
        (config_path && read_file(settings, config_path, err) < 0))
        return -1;
    for (enum jt_setting i = 0; i < JT_SETTING_COUNT; i++) {
        jt_autofree char *key = jt_text_map(jt_setting_catalogue[i].key, toupper);
        jt_autofree char *name = jt_format("JOBTALLY_%s", key);
        const char *value = getenv(name);
        if (value && *value && jt_settings_set(settings, i, value, err) < 0)
            return jt_wrap(err, "%s", name);
    }
    return 0;
}

int jt_settings_load(struct jt_settings *settings, const char *own_file, const char *config_path,
                     struct jt_error *err)
{
    int result = read_files_and_variables(settings, own_file, config_path, err);
    /* These defaults are set after a failure too, since doctor goes on with what could be read. */
    if (!settings->text[JT_SET_HOME])
        settings->text[JT_SET_HOME] = default_home();
    if (!settings->text[JT_SET_HOST])
        settings->text[JT_SET_HOST] = jt_host_name();
    return result;
}

void jt_settings_free(struct jt_settings *settings)
{
    for (size_t i = 0; i < JT_SETTING_COUNT; i++)
        free(settings->text[i]);
    jt_strings_free(&settings->kafka);
    jt_strings_free(&settings->findings);
    *settings = (struct jt_settings){ 0 };
}

const char *jt_home(const struct jt_settings *settings, struct jt_error *err)
{
    if (!settings->text[JT_SET_HOME]) {
        jt_fail(err, EINVAL, "there is no directory to keep data in, since HOME is not set");
        jt_hint(err, "Set JOBTALLY_HOME to a directory.");
    }
    return settings->text[JT_SET_HOME];
}
