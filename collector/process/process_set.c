#include "collector/process/process_set.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/process/process_io.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

struct jt_member {
    struct jt_process_stat stat; /* first, for jt_pid_compare */
    struct jt_sample counters;
    int64_t credited_us;
    bool reaper_known;
};

void jt_process_set_init(struct jt_process_set *set)
{
    *set = (struct jt_process_set){ .departed = jt_sample_unknown() };
}

void jt_process_set_free(struct jt_process_set *set)
{
    free(set->members);
}

static const struct jt_member *find(const struct jt_process_set *set, pid_t pid)
{
    return set->count ? bsearch(&pid, set->members, set->count, sizeof *set->members, jt_pid_compare) : NULL;
}

static const struct jt_member *find_same(const struct jt_process_set *set, const struct jt_process_stat *stat)
{
    const struct jt_member *member = find(set, stat->pid);
    return member && member->stat.started == stat->started ? member : NULL;
}

static bool read_member(const struct jt_process_set *before, pid_t pid, const struct jt_process_look *look,
                        struct jt_member *member)
{
    char text[512];
    if (!jt_process_stat_read(look->proc, pid, &member->stat))
        return false;
    const struct jt_member *earlier = find_same(before, &member->stat);
    jt_process_peek(look->proc, pid, "io", text, sizeof text);
    member->counters = jt_sample_unknown();
    jt_process_take_io(text, &member->counters);
    member->counters.of[JT_CPU_USED] = member->stat.cpu_us;
    member->counters.of[JT_CPU_SYSTEM] = member->stat.system_us;
    if (earlier)
        jt_sample_raise(&member->counters, &earlier->counters);
    member->credited_us = earlier ? earlier->credited_us : 0;
    member->reaper_known = !look->keeper_hides;
    return true;
}

static bool exists(int proc, pid_t pid)
{
    char path[16];
    snprintf(path, sizeof path, "%d", pid);
    return faccessat(proc, path, F_OK, 0) == 0;
}

/* One that is gone by now may have been counted again in its parent. Too low a sum heals; too high does not. */
static void drop_the_gone(struct jt_process_set *set, int proc)
{
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++)
        if (set->count == 1 || exists(proc, set->members[i].stat.pid))
            set->members[kept++] = set->members[i];
    set->count = kept;
}

static bool has_heir(const struct jt_process_set *before, const struct jt_process_set *now,
                     const struct jt_member *member)
{
    for (size_t steps = 0; steps < before->count && (member = find(before, member->stat.parent)); steps++)
        if (find_same(now, &member->stat))
            return true;
    return false;
}

/* A cgroup lists no zombie, and may miss a process that is being moved. Neither has left yet. */
static struct jt_pids with_lingerers(const struct jt_process_set *set, const struct jt_pids *pids, int proc)
{
    struct jt_pids all = { 0 };
    struct jt_process_stat stat;
    for (size_t i = 0; i < pids->count; i++)
        jt_pids_add(&all, pids->items[i]);
    for (size_t i = 0; i < set->count; i++) {
        pid_t pid = set->members[i].stat.pid;
        if (!jt_pids_have(pids, pid) && jt_process_stat_read(proc, pid, &stat) && find_same(set, &stat))
            jt_pids_add(&all, pid);
    }
    jt_pids_sort_unique(&all);
    return all;
}

/* Ranks mostly map the same shared memory, so that is counted once. */
static int64_t memory_need(const struct jt_process_set *set, int proc)
{
    int64_t anonymous = JT_UNKNOWN, shared = JT_UNKNOWN;
    for (size_t i = 0; i < set->count; i++) {
        char status[4096];
        jt_process_peek(proc, set->members[i].stat.pid, "status", status, sizeof status);
        anonymous = jt_add(anonymous, jt_keyed_number(status, "RssAnon:"));
        shared = jt_max(shared, jt_keyed_number(status, "RssShmem:"));
    }
    return jt_scale(jt_add(anonymous, shared), JT_KIB, 1);
}

/* A zombie's figures are final. And every srun leaves an idle helper behind for a moment, which loses nothing. */
static bool is_at_work(const struct jt_member *member)
{
    return member->stat.state != 'Z' && (member->stat.cpu_us > 0 || member->counters.of[JT_IO_WRITE] > 0);
}

struct jt_sample jt_process_set_read(struct jt_process_set *set, const struct jt_pids *pids,
                                     const struct jt_process_look *look)
{
    struct jt_pids all = with_lingerers(set, pids, look->proc);
    struct jt_process_set now = { jt_alloc(all.count, sizeof *now.members), 0, set->departed, set->had_stray };
    for (size_t i = 0; i < all.count; i++)
        now.count += read_member(set, all.items[i], look, &now.members[now.count]);
    drop_the_gone(&now, look->proc);
    for (size_t i = 0; i < set->count; i++) {
        const struct jt_member *member = &set->members[i];
        if (member->reaper_known && !find_same(&now, &member->stat) && !has_heir(set, &now, member))
            jt_sample_add(&now.departed, &member->counters);
    }

    struct jt_sample total = now.departed;
    for (size_t i = 0; i < now.count; i++) {
        struct jt_member *member = &now.members[i];
        jt_sample_add(&total, &member->counters);
        if (member->stat.pid == look->keeper)
            continue;
        pid_t parent = member->stat.parent;
        now.had_stray |=
            look->keeper && is_at_work(member) && parent != look->keeper && !jt_pids_have(&all, parent);
        jt_process_count_threads(look->proc, &member->stat, &total);
        jt_programs_credit(look->programs, look->proc, &member->stat, &member->credited_us, look->recorder);
    }
    if (look->with_memory)
        total.of[JT_MEMORY_NEED] = memory_need(&now, look->proc);
    free(all.items);
    free(set->members);
    *set = now;
    return total;
}
