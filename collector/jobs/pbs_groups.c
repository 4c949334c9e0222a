#include "collector/jobs/pbs_groups.h"

#include <fcntl.h>
#include <string.h>

#include "collector/jobs/pbs.h"
#include "collector/jobs/pbs_tasks.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

enum { DEPTH_MAX = 256, ENVIRONMENT_READS_MAX = 5 };

struct jt_pbs_process {
    struct jt_process_stat stat; /* first, for jt_pid_compare */
    int64_t uid;
    struct jt_pbs_group *group; /* NULL if it is no job's */
    bool assigned;
    int environment_reads; /* since it last started a program */
};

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
        int64_t uid = jt_or(known ? known->uid : JT_UNKNOWN, jt_pbs_tasks_owner(node->pbs_tasks, raw_ids.items[i]));
        if (!jt_known(uid))
            uid = jt_pbs_owner(node, raw_ids.items[i]);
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

static struct jt_pbs_group *assign(struct jt_pbs_groups *now, const struct jt_pbs_groups *before,
                                   const struct jt_node_context *node, pid_t pid, int depth)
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
        const char *of_task = jt_pbs_tasks_job_of(node->pbs_tasks, process->stat.session);
        group =
            of_task ? jt_pbs_group_of(now, of_task) : assign(now, before, node, process->stat.parent, depth + 1);
        if (!group)
            group = assign(now, before, node, process->stat.session, depth + 1);
        if (!group)
            group = group_in_environment(now, node->proc, process);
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
        struct jt_pbs_group *group = assign(&now, groups, node, now.processes[i].stat.pid, 0);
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
