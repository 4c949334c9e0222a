#include "collector/slurm_finder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "collector/cgroup.h"
#include "common/file.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/units.h"

struct search {
    int version, inotify_fd;
    const char *root, *host;
    struct jt_found_jobs *jobs;
};

/* The watch comes first: a folder made in between is then seen by one or the other. */
static void watch_and_list(const struct search *search, const char *path, struct jt_strings *names)
{
    char *folder = jt_cgroup_folder(search->version, search->root, path);
    inotify_add_watch(search->inotify_fd, folder, IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR);
    jt_dir_list(AT_FDCWD, folder, true, names);
    free(folder);
}

static int64_t number_after(const char *name, const char *prefix)
{
    const char *digits = jt_text_after(name, prefix);
    return digits ? jt_parse_count(digits) : JT_UNKNOWN;
}

static void add_jobs(const struct search *search, const char *path, int64_t uid)
{
    struct jt_strings names = { 0 };
    watch_and_list(search, path, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *child = jt_format("%s/%s", path, names.items[i]);
        int64_t user = number_after(names.items[i], "uid_");
        if (jt_known(number_after(names.items[i], "job_"))) {
            *JT_PUSH(search->jobs->items, search->jobs->count) =
                (struct jt_found_job){ search->version, child, strrchr(child, '_') + 1, uid };
            continue;
        }
        if (jt_known(user) && !jt_known(uid))
            add_jobs(search, child, user);
        free(child);
    }
    jt_strings_free(&names);
}

/* A Slurm built for several nodes on one machine puts the node's name in the folder's. */
static void add_jobs_in_either(const struct search *search, const char *parent, const char *plain, char *own)
{
    struct jt_strings names = { 0 };
    watch_and_list(search, parent, &names);
    const char *const candidates[] = { plain, own };
    for (size_t i = 0; i < JT_COUNT(candidates); i++) {
        char *path = jt_format("%s%s%s", parent, *parent ? "/" : "", candidates[i]);
        if (jt_strings_find(&names, candidates[i]))
            add_jobs(search, path, JT_UNKNOWN);
        free(path);
    }
    jt_strings_free(&names);
    free(own);
}

void jt_slurm_find(const char *cgroup_root, const char *host, int inotify_fd, struct jt_found_jobs *jobs)
{
    char *controllers = jt_format("%s/cgroup.controllers", cgroup_root);
    struct search search = { access(controllers, F_OK) == 0 ? 2 : 1, inotify_fd, cgroup_root, host, jobs };
    free(controllers);
    if (search.version == 1) {
        add_jobs_in_either(&search, "", "slurm", jt_format("slurm_%s", host));
        return;
    }
    /* Only slices that root controls: beneath user.slice, a user could make up a job. */
    struct jt_strings slices = { 0 };
    watch_and_list(&search, "", &slices);
    for (size_t i = 0; i < slices.count; i++)
        if (jt_text_ends_with(slices.items[i], ".slice") && strcmp(slices.items[i], "user.slice") != 0)
            add_jobs_in_either(&search, slices.items[i], "slurmstepd.scope",
                               jt_format("%s_slurmstepd.scope", host));
    jt_strings_free(&slices);
}

void jt_found_jobs_free(struct jt_found_jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++)
        free(jobs->items[i].path);
    free(jobs->items);
    *jobs = (struct jt_found_jobs){ 0 };
}
