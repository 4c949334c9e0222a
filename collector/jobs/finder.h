/* finder.h: notices job cgroups as they come and go, by watching every directory in which one can appear. */
#pragma once

#include "collector/jobs/node.h"

struct jt_finder {
    struct jt_node_context *node;
    struct jt_directory **directories;
    size_t count;
    struct jt_strings news; /* the paths to look at next */
};

void jt_finder_open(struct jt_finder *finder, struct jt_node_context *node);
void jt_finder_close(struct jt_finder *finder);
/* Adds to paths the job cgroups that have come or gone since the last call. With `everything`, it adds all that are
 * there, and is right even if inotify has missed something. */
void jt_finder_search(struct jt_finder *finder, bool everything, struct jt_strings *paths);
