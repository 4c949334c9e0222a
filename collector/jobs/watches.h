/* watches.h: inotify, with an owner for each watch. */
#pragma once

#include <stdbool.h>
#include <sys/inotify.h>

#define JT_WATCH_FOLDERS (IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR)

struct jt_watches {
    int fd; /* -1 without inotify; every call then does nothing */
    void *tree;
    bool lacking; /* a watch could not be had, so changes may pass unnoticed */
};

/* Lives in its owner, which ends it before it moves or goes. Starts as { 0 }. */
struct jt_watch {
    int number;
    void (*stirred)(void *owner, unsigned mask, const char *name);
    void *owner;
};

void jt_watches_open(struct jt_watches *watches);
void jt_watches_close(struct jt_watches *watches);
/* Calls the owners for all that has happened. Returns false if events were lost. */
bool jt_watches_deliver(struct jt_watches *watches);

/* Does nothing if the watch has begun already. */
void jt_watch_begin(struct jt_watches *watches, struct jt_watch *watch, const char *path, unsigned mask);
/* The kernel does not drop the watch of a removed cgroup by itself. */
void jt_watch_end(struct jt_watches *watches, struct jt_watch *watch);
