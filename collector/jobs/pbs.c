#include "collector/jobs/pbs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "collector/jobs/hook_files.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

#define DIGITS "0123456789"
enum { DEPTH_MAX = 256, ENVIRONMENT_READS_MAX = 5 };

struct jt_pbs_process {
    struct jt_process_stat stat; /* first, for jt_pid_compare */
    int64_t uid;
    struct jt_pbs_group *group; /* NULL if it is no job's */
    bool assigned;
    int environment_reads; /* since it last started a program */
};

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
    int64_t uid = jt_note_uid(node->settings, raw_id);
    if (jt_known(uid))
        return uid;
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

static int by_raw_id(const void *raw_id, const void *group)
{
    return strcmp(raw_id, ((const struct jt_pbs_group *)group)->raw_id);
}

struct jt_pbs_group *jt_pbs_group_of(const struct jt_pbs_groups *groups, const char *raw_id)
{
    return groups->count ? bsearch(raw_id, groups->items, groups->count, sizeof *groups->items, by_raw_id) : NULL;
}

static struct jt_pbs_process *find_process(const struct jt_pbs_groups *groups, pid_t pid)
{
    if (!groups->process_count)
        return NULL;
    return bsearch(&pid, groups->processes, groups->process_count, sizeof *groups->processes, jt_pid_compare);
}

static void list_jobs(struct jt_pbs_groups *now, const struct jt_pbs_groups *before,
                      const struct jt_node_context *node)
{
    jt_autofree char *directory = jt_pbs_jobs_directory(node);
    jt_auto(jt_strings) names = { 0 }, raw_ids = { 0 };
    jt_dir_list(AT_FDCWD, directory, false, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *raw_id = jt_text_ends_with(names.items[i], ".JB") ? jt_pbs_raw_id(names.items[i]) : NULL;
        if (raw_id)
            jt_strings_push(&raw_ids, raw_id);
    }
    jt_strings_sort_unique(&raw_ids);
    for (size_t i = 0; i < raw_ids.count; i++) {
        const struct jt_pbs_group *known = jt_pbs_group_of(before, raw_ids.items[i]);
        int64_t uid = known && jt_known(known->uid) ? known->uid : jt_pbs_owner(node, raw_ids.items[i]);
        *JT_PUSH(now->items, now->count) = (struct jt_pbs_group){ jt_strdup(raw_ids.items[i]), uid };
    }
}

static bool has_job(const struct jt_pbs_groups *groups, int64_t uid)
{
    for (size_t i = 0; i < groups->count; i++)
        if (groups->items[i].uid == uid)
            return true;
    return false;
}

struct candidate {
    struct jt_process_request request;
    struct jt_pbs_process process;
    bool found;
};

static void read_candidate(void *request)
{
    struct candidate *c = request;
    c->found = jt_process_stat_read(c->request.proc, c->request.pid, &c->process.stat);
}

/* A stat of the directory is the cheapest way past the many processes of root and of users with no job. */
static void list_candidates(struct jt_pbs_groups *now, const struct jt_pbs_groups *before, int proc)
{
    jt_auto(jt_pids) pids = { 0 };
    jt_autofree struct candidate *candidates = NULL;
    size_t count = 0;
    if (now->count)
        jt_pids_list(&pids, proc, ".");
    for (size_t i = 0; i < pids.count; i++) {
        int64_t uid = jt_process_owner(proc, pids.items[i]);
        if (jt_known(uid) && has_job(now, uid))
            *JT_PUSH(candidates, count) = (struct candidate){ { proc, pids.items[i] }, { .uid = uid } };
    }
    jt_guard_ask(read_candidate, candidates, count, sizeof *candidates, NULL);
    jt_guard_wait();
    for (struct candidate *c = candidates; c < candidates + count; c++) {
        const struct jt_pbs_process *earlier = find_process(before, c->request.pid);
        if (earlier && c->request.reply != JT_PROCESS_ANSWERED) { /* one that hangs stays in its job */
            c->process.stat = earlier->stat;
            c->found = true;
        }
        if (c->found)
            *JT_PUSH(now->processes, now->process_count) = c->process;
    }
}

static struct jt_pbs_group *group_in_environment(const struct jt_pbs_groups *groups, int proc,
                                                 struct jt_pbs_process *process)
{
    if (process->environment_reads >= ENVIRONMENT_READS_MAX)
        return NULL;
    process->environment_reads++;
    jt_autofree char *id = jt_process_variable(proc, process->stat.pid, "PBS_JOBID");
    jt_autofree char *raw_id = id ? jt_pbs_raw_id(id) : NULL;
    return raw_id ? jt_pbs_group_of(groups, raw_id) : NULL;
}

static struct jt_pbs_group *assign(struct jt_pbs_groups *now, const struct jt_pbs_groups *before, int proc,
                                   pid_t pid, int depth)
{
    struct jt_pbs_process *process = find_process(now, pid);
    if (!process || process->assigned || depth > DEPTH_MAX)
        return process ? process->group : NULL;
    process->assigned = true;
    const struct jt_pbs_process *earlier = find_process(before, pid);
    bool same = earlier && earlier->stat.started == process->stat.started;
    if (same && strcmp(earlier->stat.name, process->stat.name) == 0)
        process->environment_reads = earlier->environment_reads;
    struct jt_pbs_group *group;
    if (same && earlier->group) {
        group = jt_pbs_group_of(now, earlier->group->raw_id);
    } else {
        group = assign(now, before, proc, process->stat.parent, depth + 1);
        if (!group)
            group = assign(now, before, proc, process->stat.session, depth + 1);
        if (!group)
            group = group_in_environment(now, proc, process);
    }
    if (group && group->uid == process->uid)
        process->group = group;
    return process->group;
}

void jt_pbs_groups_refresh(struct jt_pbs_groups *groups, const struct jt_node_context *node)
{
    struct jt_pbs_groups now = { 0 };
    list_jobs(&now, groups, node);
    list_candidates(&now, groups, node->proc);
    for (size_t i = 0; i < now.process_count; i++) {
        struct jt_pbs_group *group = assign(&now, groups, node->proc, now.processes[i].stat.pid, 0);
        if (group)
            jt_pids_add(&group->pids, now.processes[i].stat.pid);
    }
    jt_pbs_groups_free(groups);
    *groups = now;
}

void jt_pbs_groups_free(struct jt_pbs_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        free(groups->items[i].raw_id);
        jt_pids_free(&groups->items[i].pids);
    }
    free(groups->items);
    free(groups->processes);
    *groups = (struct jt_pbs_groups){ 0 };
}
