#include "collector/jobs/pbs_groups.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "collector/jobs/pbs.h"
#include "collector/process/process_stat.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

struct jt_pbs_member {
    struct jt_process_stat stat; /* first, for jt_pid_compare */
    int64_t uid;
    struct jt_pbs_group *group; /* NULL if it is no job's */
    bool judged;
    int asked; /* how often its environment was read since it last started a program */
};

static int by_raw_id(const void *raw_id, const void *group)
{
    return strcmp(raw_id, ((const struct jt_pbs_group *)group)->raw_id);
}

struct jt_pbs_group *jt_pbs_group_of(const struct jt_pbs_groups *groups, const char *raw_id)
{
    return groups->count ? bsearch(raw_id, groups->items, groups->count, sizeof *groups->items, by_raw_id) : NULL;
}

static struct jt_pbs_member *member_of(const struct jt_pbs_groups *groups, pid_t pid)
{
    return groups->member_count
               ? bsearch(&pid, groups->members, groups->member_count, sizeof *groups->members, jt_pid_compare)
               : NULL;
}

static int by_uid(const void *a, const void *b)
{
    return jt_compare(*(const int64_t *)a, *(const int64_t *)b);
}

/* A stat of the directory is the cheapest way past the many processes of root and of users with no job. */
static void list_candidates(struct jt_pbs_groups *groups, int proc)
{
    int64_t *owners = jt_alloc(groups->count, sizeof *owners);
    struct jt_strings names = { 0 };
    for (size_t i = 0; i < groups->count; i++)
        owners[i] = groups->items[i].uid;
    JT_SORT(owners, groups->count, by_uid);
    if (groups->count)
        jt_dir_list(proc, ".", false, &names);
    for (size_t i = 0; i < names.count; i++) {
        int64_t pid = jt_parse_count(names.items[i]);
        struct stat status;
        if (!jt_known(pid) || fstatat(proc, names.items[i], &status, 0) < 0)
            continue;
        struct jt_pbs_member member = { .uid = status.st_uid };
        if (bsearch(&member.uid, owners, groups->count, sizeof *owners, by_uid) &&
            jt_process_stat_read(proc, (pid_t)pid, &member.stat))
            *JT_PUSH(groups->members, groups->member_count) = member;
    }
    JT_SORT(groups->members, groups->member_count, jt_pid_compare);
    jt_strings_free(&names);
    free(owners);
}

static struct jt_pbs_group *claimed_group(const struct jt_pbs_groups *groups, int proc, pid_t pid)
{
    char *id = jt_process_variable(proc, pid, "PBS_JOBID"), *raw_id = id ? jt_pbs_raw_id(id) : NULL;
    struct jt_pbs_group *group = raw_id ? jt_pbs_group_of(groups, raw_id) : NULL;
    free(raw_id);
    free(id);
    return group;
}

static struct jt_pbs_group *judge(struct jt_pbs_groups *now, const struct jt_pbs_groups *before, int proc,
                                  struct jt_pbs_member *member, int depth)
{
    enum { DEPTH_MAX = 256, ASKS_MAX = 5 };
    if (!member || member->judged || depth > DEPTH_MAX)
        return member ? member->group : NULL;
    member->judged = true;
    const struct jt_pbs_member *earlier = member_of(before, member->stat.pid);
    struct jt_pbs_group *group = NULL;
    if (earlier && earlier->group && earlier->stat.started == member->stat.started) {
        group = jt_pbs_group_of(now, earlier->group->raw_id);
    } else {
        group = judge(now, before, proc, member_of(now, member->stat.parent), depth + 1);
        if (!group)
            group = judge(now, before, proc, member_of(now, member->stat.session), depth + 1);
        bool same = earlier && earlier->stat.started == member->stat.started &&
                    strcmp(earlier->stat.name, member->stat.name) == 0;
        member->asked = same ? earlier->asked : 0;
        /* Reading it waits for the process's memory, which one that is stuck in the kernel may hold. */
        if (!group && member->asked < ASKS_MAX && member->stat.state != 'D') {
            member->asked++;
            group = claimed_group(now, proc, member->stat.pid);
        }
    }
    return member->group = group && group->uid == member->uid ? group : NULL;
}

void jt_pbs_groups_refresh(struct jt_pbs_groups *groups, const struct jt_node_context *node)
{
    struct jt_pbs_groups now = { 0 };
    struct jt_strings raw_ids = { 0 };
    jt_pbs_list_jobs(node, &raw_ids);
    for (size_t i = 0; i < raw_ids.count; i++) {
        const struct jt_pbs_group *known = jt_pbs_group_of(groups, raw_ids.items[i]);
        int64_t uid = known && jt_known(known->uid) ? known->uid : jt_pbs_owner(node, raw_ids.items[i]);
        *JT_PUSH(now.items, now.count) = (struct jt_pbs_group){ jt_strdup(raw_ids.items[i]), uid };
    }
    jt_strings_free(&raw_ids);
    list_candidates(&now, node->proc);
    for (size_t i = 0; i < now.member_count; i++) {
        struct jt_pbs_group *group = judge(&now, groups, node->proc, &now.members[i], 0);
        if (group)
            jt_pids_add(&group->pids, now.members[i].stat.pid);
    }
    jt_pbs_groups_free(groups);
    *groups = now;
}

void jt_pbs_groups_free(struct jt_pbs_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        free(groups->items[i].raw_id);
        free(groups->items[i].pids.items);
    }
    free(groups->items);
    free(groups->members);
    *groups = (struct jt_pbs_groups){ 0 };
}
