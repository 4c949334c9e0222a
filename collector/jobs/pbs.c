#include "collector/jobs/pbs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "collector/jobs/prolog.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

#define DIGITS "0123456789"

/* The value of the last line that starts with key, or NULL. */
static char *setting_in(const char *text, const char *key)
{
    struct jt_strings lines = { 0 };
    const char *value = NULL;
    jt_strings_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (jt_text_after(lines.items[i], key))
            value = lines.items[i] + strlen(key);
    char *copy = jt_strdup(value);
    jt_strings_free(&lines);
    return copy;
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
    size_t length = strspn(id, DIGITS), index = id[length] == '[' ? strspn(id + length + 1, DIGITS) : 0;
    if (length && index && id[length + 1 + index] == ']')
        length += index + 2;
    bool valid = length && length <= JT_NAME_MAX && (!id[length] || id[length] == '.' || id[length] == '@');
    return valid ? jt_format("%.*s", (int)length, id) : NULL;
}

void jt_pbs_list_jobs(const struct jt_node_context *node, struct jt_strings *raw_ids)
{
    char *directory = jt_pbs_jobs_directory(node);
    struct jt_strings names = { 0 };
    jt_dir_list(AT_FDCWD, directory, false, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *raw_id = jt_text_ends_with(names.items[i], ".JB") ? jt_pbs_raw_id(names.items[i]) : NULL;
        if (raw_id)
            jt_strings_push(raw_ids, raw_id);
    }
    jt_strings_sort_unique(raw_ids);
    jt_strings_free(&names);
    free(directory);
}

/* The names have the server's in the middle, which is not known. */
static char *file_of(const struct jt_node_context *node, const char *within, const char *raw_id, const char *ending)
{
    if (!node->pbs_home)
        return NULL;
    char *directory = jt_format("%s/%s", node->pbs_home, within), *path = NULL;
    struct jt_strings names = { 0 };
    jt_dir_list(AT_FDCWD, directory, false, &names);
    for (size_t i = 0; !path && i < names.count; i++) {
        const char *rest = jt_text_after(names.items[i], raw_id);
        if (rest && *rest == '.' && jt_text_ends_with(rest, ending))
            path = jt_format("%s/%s", directory, names.items[i]);
    }
    jt_strings_free(&names);
    free(directory);
    return path;
}

int64_t jt_pbs_owner(const struct jt_node_context *node, const char *raw_id)
{
    struct jt_subject subject = { 0 };
    struct jt_event facts;
    struct stat status;
    char *gpus;
    jt_subject_set(&subject, "", raw_id, node->settings->text[JT_SET_HOST]);
    jt_fields_init(jt_event_fields, &facts);
    jt_prolog_read(node->settings->text[JT_SET_HOOK_DIR], &subject, &facts, &gpus);
    int64_t uid = facts.uid;
    jt_fields_free(jt_event_fields, &facts);
    free(gpus);
    char *script = jt_known(uid) ? NULL : file_of(node, "mom_priv/jobs", raw_id, ".SC");
    if (script && lstat(script, &status) == 0 && status.st_uid != 0) /* it is root's until the job starts */
        uid = status.st_uid;
    free(script);
    return uid;
}

char *jt_pbs_gpus(const struct jt_node_context *node, const char *raw_id)
{
    char *path = file_of(node, "aux", raw_id, ".env"), text[4096] = "";
    if (path)
        jt_hook_file_read(AT_FDCWD, path, text, sizeof text);
    free(path);
    char *gpus = setting_in(text, "CUDA_VISIBLE_DEVICES=");
    for (char *escape; gpus && (escape = strchr(gpus, '\\'));) /* PBS may escape the commas */
        memmove(escape, escape + 1, strlen(escape));
    return gpus;
}
