#include "collector/jobs/pbs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "collector/jobs/hook_files.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

#define DIGITS "0123456789"

/* The value of the last line that starts with key, or NULL. */
static char *setting_in(const char *text, const char *key)
{
    jt_auto(jt_strings) lines = { 0 };
    const char *value = NULL;
    jt_strings_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (jt_text_after(lines.items[i], key))
            value = lines.items[i] + strlen(key);
    return jt_strdup(value);
}

char *jt_pbs_home(const struct jt_settings *settings)
{
    if (settings->text[JT_SET_PBS_HOME])
        return jt_strdup(settings->text[JT_SET_PBS_HOME]);
    const char *path = getenv("PBS_CONF_FILE");
    char text[8192];
    jt_file_peek(AT_FDCWD, path ? path : "/etc/pbs.conf", text, sizeof text);
    char *home = setting_in(text, "PBS_MOM_HOME=");
    return home ? home : setting_in(text, "PBS_HOME=");
}

char *jt_pbs_jobs_directory(const struct jt_node_context *node)
{
    return jt_format("%s/mom_priv/jobs", node->pbs_home);
}

char *jt_pbs_raw_id(const char *id)
{
    size_t length = strspn(id, DIGITS);
    size_t index = id[length] == '[' ? strspn(id + length + 1, DIGITS) : 0;
    if (length && index && id[length + 1 + index] == ']')
        length += index + 2;
    bool valid = length && length <= JT_NAME_MAX && (!id[length] || id[length] == '.' || id[length] == '@');
    return valid ? jt_format("%.*s", (int)length, id) : NULL;
}

/* A file's name has the server's name in the middle, which is not known. */
static char *file_of(const struct jt_node_context *node, const char *within, const char *raw_id, const char *ending)
{
    if (!node->pbs_home)
        return NULL;
    jt_autofree char *directory = jt_format("%s/%s", node->pbs_home, within);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(AT_FDCWD, directory, false, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *rest = jt_text_after(names.items[i], raw_id);
        if (rest && *rest == '.' && jt_text_ends_with(rest, ending))
            return jt_format("%s/%s", directory, names.items[i]);
    }
    return NULL;
}

int64_t jt_pbs_owner(const struct jt_node_context *node, const char *raw_id)
{
    jt_autofree char *script = file_of(node, "mom_priv/jobs", raw_id, ".SC");
    struct stat status;
    /* The script is root's until the job starts. */
    return script && lstat(script, &status) == 0 && status.st_uid != 0 ? status.st_uid : JT_UNKNOWN;
}

char *jt_pbs_gpus(const struct jt_node_context *node, const char *raw_id)
{
    jt_autofree char *path = file_of(node, "aux", raw_id, ".env");
    char text[4096];
    if (!path || !jt_hook_file_read(AT_FDCWD, path, text, sizeof text))
        return NULL;
    /* PBS may escape the commas. */
    for (char *escape = strchr(text, '\\'); escape; escape = strchr(escape, '\\'))
        memmove(escape, escape + 1, strlen(escape));
    return setting_in(text, "CUDA_VISIBLE_DEVICES=");
}
