#include "collector/jobs/watches.h"

#include <errno.h>
#include <search.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/number.h"

enum { READS_MAX = 64 }; /* so that a storm of events cannot keep the samples waiting */

static int by_number(const void *a, const void *b)
{
    return jt_compare(((const struct jt_watch *)a)->number, ((const struct jt_watch *)b)->number);
}

void jt_watches_open(struct jt_watches *watches)
{
    *watches = (struct jt_watches){ .fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
    watches->lacking = watches->fd < 0;
}

void jt_watches_close(struct jt_watches *watches)
{
    jt_close(watches->fd);
}

bool jt_watches_deliver(struct jt_watches *watches)
{
    char bytes[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
    bool whole = true;
    ssize_t size;
    for (int reads = 0; reads < READS_MAX && (size = read(watches->fd, bytes, sizeof bytes)) > 0; reads++)
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const void *)(bytes + at);
            struct jt_watch **found = tfind(&(struct jt_watch){ .number = event->wd }, &watches->tree, by_number);
            at += (ssize_t)(sizeof *event + event->len);
            whole &= !(event->mask & IN_Q_OVERFLOW);
            if (found)
                (*found)->stirred((*found)->owner, event->mask, event->len ? event->name : "");
        }
    return whole;
}

void jt_watch_begin(struct jt_watches *watches, struct jt_watch *watch, const char *path, unsigned mask)
{
    if (watch->number || watches->fd < 0)
        return;
    int number = inotify_add_watch(watches->fd, path, mask);
    if (number < 0) {
        watches->lacking |= errno == ENOSPC || errno == ENOMEM;
        return;
    }
    watch->number = number;
    struct jt_watch **entry = tsearch(watch, &watches->tree, by_number);
    if (entry && *entry != watch) { /* the directory was replaced between a look at it and the watch */
        (*entry)->number = 0;
        *entry = watch;
    }
}

void jt_watch_end(struct jt_watches *watches, struct jt_watch *watch)
{
    if (!watch->number)
        return;
    tdelete(watch, &watches->tree, by_number);
    inotify_rm_watch(watches->fd, watch->number);
    watch->number = 0;
}
