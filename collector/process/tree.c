#include "collector/process/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STATE = 3,
    PARENT,
    FLAGS = 9,
    USER = 14,
    SYSTEM,
    CHILD_USER,
    CHILD_SYSTEM,
    THREADS = 20,
    IGNORED_SIGNALS = 33,
    STAT_FIELDS
};
enum { FORKED_WITHOUT_EXEC = 0x40 };

bool jt_process_peek(pid_t pid, const char *name, char *text, size_t size)
{
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return jt_file_peek(AT_FDCWD, path, text, size) > 0;
}

int64_t jt_process_bytes(const char *text, const char *key)
{
    return jt_scale(jt_keyed_number(text, key), JT_KIB, 1);
}

/* file is "stat", or a thread's. name may be NULL. */
static bool read_stat_file(pid_t pid, const char *file, int64_t fields[STAT_FIELDS], char *name)
{
    char text[1024];
    /* The command's name may hold anything, ")" included. The state, one letter, follows it. */
    char *at = jt_process_peek(pid, file, text, sizeof text) ? strrchr(text, ')') : NULL;
    const char *opening = at ? strchr(text, '(') : NULL;
    if (!opening || strlen(at) < 4)
        return false;
    if (name)
        snprintf(name, JT_COMMAND_NAME_SIZE, "%.*s", (int)(at - opening - 1), opening + 1);
    fields[STATE] = (unsigned char)at[2];
    at += 3;
    for (int i = PARENT; i < STAT_FIELDS; i++)
        fields[i] = strtoll(at, &at, 10);
    return true;
}

static bool read_stat(pid_t pid, int64_t fields[STAT_FIELDS])
{
    return read_stat_file(pid, "stat", fields, NULL);
}

struct jt_process *jt_tree_find(const struct jt_tree *tree, pid_t pid)
{
    return tree->count ? bsearch(&pid, tree->processes, tree->count, sizeof *tree->processes, jt_pid_compare)
                       : NULL;
}

/* Moves those whose parent is ours into the tree. Pids wrap around, so a child may come before its parent. */
static void adopt(struct jt_tree *tree, struct jt_process *newcomers, size_t count)
{
    pid_t self = getpid();
    for (bool grew = true; grew;) {
        struct jt_tree before = *tree;
        grew = false;
        for (size_t i = 0; i < count; i++) {
            before.processes = tree->processes;
            if (!newcomers[i].pid || (newcomers[i].parent != self && !jt_tree_find(&before, newcomers[i].parent)))
                continue;
            *JT_PUSH(tree->processes, tree->count) = newcomers[i];
            newcomers[i].pid = 0;
            grew = true;
        }
        JT_SORT(tree->processes, tree->count, jt_pid_compare);
    }
}

static void search(struct jt_tree *tree)
{
    DIR *proc = opendir("/proc");
    struct jt_pids strangers = { 0 };
    struct jt_process *newcomers = NULL;
    size_t count = 0;
    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)jt_or(jt_parse_count(entry->d_name), 0);
        int64_t fields[STAT_FIELDS];
        if (pid <= 0 || jt_tree_find(tree, pid))
            continue;
        if (jt_pids_have(&tree->strangers, pid))
            jt_pids_add(&strangers, pid);
        else if (read_stat(pid, fields))
            *JT_PUSH(newcomers, count) =
                (struct jt_process){ .pid = pid, .parent = (pid_t)fields[PARENT], .forked = true };
    }
    adopt(tree, newcomers, count);
    /* If the parent ended before we could look at it, the child may yet turn out to be ours. */
    for (size_t i = 0; i < count; i++) {
        pid_t parent = newcomers[i].parent;
        if (newcomers[i].pid && (parent == 0 || kill(parent, 0) == 0 || errno != ESRCH))
            jt_pids_add(&strangers, newcomers[i].pid);
        else if (newcomers[i].pid)
            tree->newest_pid = 0;
    }
    jt_pids_sort_unique(&strangers);
    free(tree->strangers.items);
    tree->strangers = strangers;
    free(newcomers);
    if (proc)
        closedir(proc);
}

void jt_tree_exclude_present(struct jt_tree *tree)
{
    struct jt_strings names = { 0 };
    jt_dir_list(AT_FDCWD, "/proc", true, &names);
    for (size_t i = 0; i < names.count; i++)
        if (jt_known(jt_parse_count(names.items[i])))
            jt_pids_add(&tree->strangers, (pid_t)jt_parse_count(names.items[i]));
    jt_pids_sort_unique(&tree->strangers);
    jt_strings_free(&names);
}

/* Searching is the dear part, and pointless while nothing on the machine has forked. */
static bool anything_forked(struct jt_tree *tree)
{
    char text[128];
    const char *last = jt_file_peek(AT_FDCWD, "/proc/loadavg", text, sizeof text) > 0 ? strrchr(text, ' ') : NULL;
    int64_t newest = last ? jt_keyed_number(last, " ") : 0, before = tree->newest_pid;
    tree->newest_pid = newest;
    return newest <= 0 || newest != before;
}

/* The paths, below /proc/PID, of one file of each thread. */
static void list_thread_files(pid_t pid, const char *name, struct jt_strings *files)
{
    char path[64];
    struct jt_strings threads = { 0 };
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    jt_dir_list(AT_FDCWD, path, true, &threads);
    for (size_t i = 0; i < threads.count; i++)
        jt_strings_push(files, jt_format("task/%s/%s", threads.items[i], name));
    jt_strings_free(&threads);
}

/* Once the main thread has ended, only the other threads' files show the process's memory. */
static void peek_at_a_thread(pid_t pid, char *status, size_t size)
{
    struct jt_strings files = { 0 };
    list_thread_files(pid, "status", &files);
    for (size_t i = 0; i < files.count && !strstr(status, "RssAnon:"); i++)
        jt_process_peek(pid, files.items[i], status, size);
    jt_strings_free(&files);
}

static void read_memory(struct jt_process *process)
{
    char status[8192]; /* the list of groups comes first, and may be long */
    int64_t fields[STAT_FIELDS];
    process->gone |= !jt_process_peek(process->pid, "status", status, sizeof status);
    if (!strstr(status, "RssAnon:") && jt_keyed_number(status, "Threads:") > 1)
        peek_at_a_thread(process->pid, status, sizeof status);
    process->anonymous = jt_or(jt_process_bytes(status, "RssAnon:"), 0);
    process->shared = jt_or(jt_process_bytes(status, "RssShmem:"), 0);
    process->highest_resident = jt_or(jt_process_bytes(status, "VmHWM:"), 0);
    process->parent = (pid_t)jt_or(jt_keyed_number(status, "PPid:"), process->parent);
    process->sightings++;
    /* After the memory, so that an exec in between errs on the small side. */
    if (process->forked && read_stat(process->pid, fields) && !(fields[FLAGS] & FORKED_WITHOUT_EXEC)) {
        process->forked = false;
        process->anonymous_of_others = 0;
        read_memory(process);
    }
}

static void add_time(struct jt_cpu_time *sum, struct jt_cpu_time part)
{
    sum->used_us += part.used_us;
    sum->system_us += part.system_us;
}

static void drop_ended(struct jt_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct jt_process *parent = jt_tree_find(tree, tree->processes[i].parent);
        if (tree->processes[i].gone && parent && parent->ignores_children)
            add_time(&tree->unreaped, tree->processes[i].cpu);
    }
    size_t kept = 0;
    for (size_t i = 0; i < tree->count; i++)
        if (!tree->processes[i].gone)
            tree->processes[kept++] = tree->processes[i];
    tree->count = kept;
}

void jt_tree_refresh(struct jt_tree *tree)
{
    if (anything_forked(tree))
        search(tree);
    for (size_t i = 0; i < tree->count; i++)
        read_memory(&tree->processes[i]);
    drop_ended(tree);
}

static void read_cpu(struct jt_tree *tree, struct jt_process *process)
{
    int64_t fields[STAT_FIELDS], tick_us = JT_MILLION / sysconf(_SC_CLK_TCK);
    char name[JT_COMMAND_NAME_SIZE];
    clockid_t clock;
    struct timespec own;
    if (!read_stat_file(process->pid, "stat", fields, name))
        return;
    int64_t own_us = (fields[USER] + fields[SYSTEM]) * tick_us; /* the clock is finer, if it can be had */
    if (clock_getcpuclockid(process->pid, &clock) == 0 && clock_gettime(clock, &own) == 0)
        own_us = own.tv_sec * JT_MILLION + own.tv_nsec / 1000;
    process->cpu.used_us = own_us + (fields[CHILD_USER] + fields[CHILD_SYSTEM]) * tick_us;
    process->cpu.system_us = (fields[SYSTEM] + fields[CHILD_SYSTEM]) * tick_us;
    process->ignores_children = fields[IGNORED_SIGNALS] >> (SIGCHLD - 1) & 1;
    process->state = (char)fields[STATE];
    process->threads = fields[THREADS];
    jt_tree_programs_add(&tree->programs, name, own_us - process->own_cpu_us);
    process->own_cpu_us = jt_max(process->own_cpu_us, own_us);
}

struct jt_cpu_time jt_tree_cpu(struct jt_tree *tree)
{
    struct jt_cpu_time sum = { 0 };
    for (size_t i = 0; i < tree->count; i++)
        read_cpu(tree, &tree->processes[i]);
    /* One that is gone by now may have been counted again in its parent. */
    for (size_t i = 0; i < tree->count; i++) {
        struct jt_process *process = &tree->processes[i];
        process->gone |= kill(process->pid, 0) < 0 && errno == ESRCH;
        if (!process->gone)
            add_time(&sum, process->cpu);
    }
    drop_ended(tree);
    add_time(&sum, tree->unreaped);
    return sum;
}

void jt_tree_last_look(struct jt_tree *tree, pid_t pid)
{
    const struct jt_process *known = jt_tree_find(tree, pid);
    read_cpu(tree, &(struct jt_process){ .pid = pid, .own_cpu_us = known ? known->own_cpu_us : 0 });
}

void jt_tree_note_threads(const struct jt_tree *tree, bool may_read, struct jt_recorder *recorder)
{
    int64_t ready = 0, blocked = 0, fields[STAT_FIELDS];
    for (size_t p = 0; p < tree->count; p++) {
        const struct jt_process *process = &tree->processes[p];
        struct jt_strings files = { 0 };
        if (process->threads > 1 && !may_read)
            return;
        if (process->threads > 1) {
            list_thread_files(process->pid, "stat", &files);
        } else {
            ready += process->state == 'R';
            blocked += process->state == 'D';
        }
        for (size_t i = 0; i < files.count; i++)
            if (read_stat_file(process->pid, files.items[i], fields, NULL)) {
                ready += fields[STATE] == 'R';
                blocked += fields[STATE] == 'D';
            }
        jt_strings_free(&files);
    }
    jt_recorder_note(recorder, JT_THREADS_READY, 0, ready);
    jt_recorder_note(recorder, JT_THREADS_BLOCKED, 0, blocked);
}

struct jt_pids jt_tree_pids(const struct jt_tree *tree)
{
    struct jt_pids pids = { jt_alloc(tree->count, sizeof(pid_t)), tree->count };
    for (size_t i = 0; i < tree->count; i++)
        pids.items[i] = tree->processes[i].pid;
    return pids;
}

bool jt_tree_add_io(const struct jt_tree *tree, struct jt_io *sum)
{
    struct jt_pids pids = jt_tree_pids(tree);
    bool any = jt_io_add_processes(&pids, sum);
    free(pids.items);
    return any;
}

void jt_tree_free(struct jt_tree *tree)
{
    free(tree->processes);
    free(tree->programs.items);
    free(tree->strangers.items);
}
