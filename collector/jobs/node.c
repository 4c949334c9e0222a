#include "collector/jobs/node.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/cgroup/cgroup.h"
#include "lib/base/file.h"

enum { READS_MAX = 64 }; /* so that a storm of events cannot keep the samples waiting */

const char *const jt_scheduler_names[] = { "slurm", "pbs", "container" };

int jt_node_context_open(struct jt_node_context *node, const struct jt_settings *settings, struct jt_error *err)
{
    const char *cgroup_root = settings->text[JT_SET_CGROUP_ROOT], *proc_root = settings->text[JT_SET_PROC_ROOT];
    *node = (struct jt_node_context){ settings, jt_cgroup_version(cgroup_root), .proc = -1 };
    node->in_container = jt_text_equal(settings->text[JT_SET_SCHEDULER], "container");
    node->watches.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    node->watches.lacking = node->watches.fd < 0;
    if (access(cgroup_root, R_OK | X_OK) < 0) {
        jt_fail_errno(err, "cannot read %s", cgroup_root);
        return jt_hint(err, "Set cgroup_root to where the cgroup file system is mounted.");
    }
    node->proc = jt_dir_open(AT_FDCWD, proc_root);
    if (node->proc < 0) {
        jt_fail_errno(err, "cannot read %s", proc_root);
        return jt_hint(err, "Set proc_root to where the proc file system is mounted.");
    }
    node->cgroups_count_huge_pages = node->cgroup_version == 2 && jt_huge_pages_are_in_cgroups(node->proc);
    node->devices = jt_devices_open(settings);
    return 0;
}

void jt_node_context_close(struct jt_node_context *node)
{
    jt_devices_close(node->devices);
    jt_buffer_free(&node->cpu_rows);
    jt_close(node->watches.fd);
    jt_close(node->proc);
    free(node->pbs_home);
}

static int by_number(const void *a, const void *b)
{
    return jt_compare(((const struct jt_watch *)a)->number, ((const struct jt_watch *)b)->number);
}

bool jt_watches_deliver(struct jt_node_context *node)
{
    _Alignas(struct inotify_event) char bytes[16384];
    bool complete = true;
    for (int reads = 0; reads < READS_MAX; reads++) {
        ssize_t size = read(node->watches.fd, bytes, sizeof bytes);
        if (size <= 0)
            break;
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const void *)(bytes + at);
            struct jt_watch **found = tfind(&(struct jt_watch){ event->wd }, &node->watches.tree, by_number);
            at += (ssize_t)(sizeof *event + event->len);
            complete &= !(event->mask & IN_Q_OVERFLOW);
            if (found)
                (*found)->on_event((*found)->owner, event->mask, event->len ? event->name : "");
        }
    }
    return complete;
}

void jt_watch_begin(struct jt_node_context *node, struct jt_watch *watch, const char *path, unsigned mask)
{
    if (watch->number || node->watches.fd < 0)
        return;
    int number = inotify_add_watch(node->watches.fd, path, mask);
    if (number < 0) {
        node->watches.lacking |= errno == ENOSPC || errno == ENOMEM;
        return;
    }
    watch->number = number;
    struct jt_watch **entry = tsearch(watch, &node->watches.tree, by_number);
    if (entry && *entry != watch) { /* the directory was replaced between a look at it and the watch */
        (*entry)->number = 0;
        *entry = watch;
    }
}

void jt_watch_end(struct jt_node_context *node, struct jt_watch *watch)
{
    if (!watch->number)
        return;
    tdelete(watch, &node->watches.tree, by_number);
    inotify_rm_watch(node->watches.fd, watch->number);
    watch->number = 0;
}
