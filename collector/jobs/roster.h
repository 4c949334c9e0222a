/* roster.h: the jobs of this node, however they were found. */
#pragma once

#include "collector/jobs/finder.h"
#include "collector/jobs/job.h"
#include "collector/jobs/pbs_groups.h"

struct jt_roster {
    struct jt_node_context node;
    struct jt_finder finder;
    struct jt_entry {
        char *key; /* the cgroup's path, or else the raw id */
        struct jt_job *job;
        bool grouped, ended;
    } * entries; /* by key */
    size_t count;
    struct jt_observations earlier; /* the last collector's checkpoint, until the first update is over */
    struct jt_strings nameless;     /* cgroups that have not yet told which job they are */
    int64_t nameless_since;
    char *inbox; /* NULL if hooks are not listened to */
    struct jt_watch inbox_watch, pbs_watch;
    bool has_mail, in_container;
    bool pbs_has_cgroups;
    struct jt_pbs_groups groups;
    int64_t search_at, name_at, group_at, group_closely_until; /* monotonic */
};

/* The roster must not move afterwards. Close it even if this fails. */
int jt_roster_open(struct jt_roster *roster, const struct jt_settings *settings, struct jt_error *err);
void jt_roster_close(struct jt_roster *roster);
/* Takes the hooks' reports from now on. Call it again at least daily, or the hooks fall silent. */
int jt_roster_listen(struct jt_roster *roster, struct jt_error *err);

/* Takes in what has happened, opens the jobs that have come, and appends the last records of those that have gone.
 */
void jt_roster_update(struct jt_roster *roster, bool everything, struct jt_buffer *records);
/* When to update again, unless inotify speaks first. */
int64_t jt_roster_due_at(const struct jt_roster *roster);
/* A container's run ends with its collector; a scheduler's jobs go on. */
void jt_roster_end_own_run(struct jt_roster *roster, struct jt_buffer *records);
