#include "collector/process/process_stat.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

/* Fields of `stat`, numbered as in proc(5). */
enum { PARENT = 4, SESSION = 6, USER = 14, SYSTEM, CHILD_USER, CHILD_SYSTEM, THREADS = 20, STARTED = 22 };

ssize_t jt_process_peek(int proc, pid_t pid, const char *file, char *text, size_t size)
{
    char path[320];
    snprintf(path, sizeof path, "%d/%s", pid, file);
    return jt_file_peek(proc, path, text, size);
}

static int64_t from_ticks(int64_t ticks)
{
    return jt_scale(ticks, JT_MILLION, sysconf(_SC_CLK_TCK));
}

/* The name may hold anything, brackets too, so it ends at the last one. */
static char *end_of_name(char *text)
{
    char *end = strrchr(text, ')');
    return end && end[1] == ' ' && end[2] ? end : NULL;
}

bool jt_process_stat_read(int proc, pid_t pid, struct jt_process_stat *stat)
{
    char text[1024];
    jt_process_peek(proc, pid, "stat", text, sizeof text);
    char *name = strchr(text, '('), *end = end_of_name(text);
    if (!name || !end || end < name)
        return false;
    int64_t field[STARTED + 1];
    char *at = end + 3;
    for (size_t i = PARENT; i <= STARTED; i++)
        field[i] = strtoll(at, &at, 10);
    *stat = (struct jt_process_stat){
        .pid = pid,
        .parent = (pid_t)field[PARENT],
        .session = (pid_t)field[SESSION],
        .started = field[STARTED],
        .threads = field[THREADS],
        .own_cpu_us = from_ticks(field[USER] + field[SYSTEM]),
        .cpu_us = from_ticks(field[USER] + field[SYSTEM] + field[CHILD_USER] + field[CHILD_SYSTEM]),
        .system_us = from_ticks(field[SYSTEM] + field[CHILD_SYSTEM]),
        .state = end[2],
    };
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(end - name - 1), name + 1);
    return true;
}

static void count_thread(char state, struct jt_sample *counters)
{
    counters->of[JT_THREADS_READY] = jt_add(counters->of[JT_THREADS_READY], state == 'R');
    counters->of[JT_THREADS_BLOCKED] = jt_add(counters->of[JT_THREADS_BLOCKED], state == 'D');
}

void jt_process_count_threads(int proc, const struct jt_process_stat *stat, struct jt_sample *counters)
{
    if (stat->threads <= 1) {
        count_thread(stat->state, counters);
        return;
    }
    char path[300], text[1024];
    struct jt_strings threads = { 0 };
    snprintf(path, sizeof path, "%d/task", stat->pid);
    jt_dir_list(proc, path, false, &threads);
    for (size_t i = 0; i < threads.count; i++) {
        snprintf(path, sizeof path, "task/%s/stat", threads.items[i]);
        jt_process_peek(proc, stat->pid, path, text, sizeof text);
        const char *end = end_of_name(text);
        if (end)
            count_thread(end[2], counters);
    }
    jt_strings_free(&threads);
}

char *jt_process_variable(int proc, pid_t pid, const char *name)
{
    char path[32], *found = NULL;
    struct jt_buffer text = { 0 };
    struct jt_error unreadable;
    snprintf(path, sizeof path, "%d/environ", pid);
    jt_file_read(proc, path, 2 * JT_MIB, &text, &unreadable);
    for (size_t at = 0; !found && at < text.size; at += strlen(text.data + at) + 1) {
        const char *rest = jt_text_after(text.data + at, name);
        if (rest && *rest == '=')
            found = jt_strdup(rest + 1);
    }
    jt_buffer_free(&text);
    return found;
}
