#include "collector/jobs/layouts.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "collector/jobs/pbs.h"
#include "collector/process/process_stat.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

#define DIGITS "0123456789"
#define NUMBER "+([0-9])"
#define SLUID "s+([0-9A-Z])"
enum { LEVELS_MAX = 3 };

static const struct layout {
    enum jt_job_kind kind;
    int version; /* 0 for both */
    const char *levels[LEVELS_MAX];
} layouts[] = {
    { JT_SLURM_JOB, 1, { "slurm", "uid_" NUMBER, "job_" NUMBER } },
    /* Only slices that root controls: beneath user.slice, a user could make up a job. */
    { JT_SLURM_JOB, 2, { "!(user).slice", "slurmstepd.scope", "@(job_" NUMBER "|" SLUID ")" } },
    { JT_PBS_JOB, 1, { "pbspro", "[0-9]*" } },
    { JT_PBS_JOB, 1, { "pbspro.slice", "pbspro-[0-9]*.slice" } },
    { JT_PBS_JOB, 0, { "*.service", "jobid", "[0-9]*" } },
    { JT_PBS_JOB, 2, { "*.service", "jobs", "[0-9]*" } },
};

/* A Slurm built for several nodes on one machine puts the node's name in one directory's. */
static bool matches(const char *pattern, const char *name, const char *host)
{
    const char *after_slurm = jt_text_after(name, "slurm_"), *after_host = jt_text_after(name, host);
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0 ||
           (strcmp(pattern, "slurm") == 0 && jt_text_equal(after_slurm, host)) ||
           (strcmp(pattern, "slurmstepd.scope") == 0 && jt_text_equal(after_host, "_slurmstepd.scope"));
}

static enum jt_path_role role_in(const struct layout *layout, const struct jt_strings *names, const char *host)
{
    for (size_t i = 0; i < names->count; i++)
        if (i == LEVELS_MAX || !layout->levels[i] || !matches(layout->levels[i], names->items[i], host))
            return JT_PATH_OTHER;
    return names->count < LEVELS_MAX && layout->levels[names->count] ? JT_PATH_ABOVE_JOBS : JT_PATH_JOB;
}

enum jt_path_role jt_layout_role(const struct jt_node_context *node, const char *path, struct jt_found_job *found)
{
    const char *scheduler = node->settings->text[JT_SET_SCHEDULER], *user = strstr(path, "/uid_");
    enum jt_path_role role = JT_PATH_OTHER;
    struct jt_strings names = { 0 };
    if (strstr(path, ".orphan")) /* what PBS could not remove */
        return role;
    jt_strings_split(&names, path, "/");
    for (const struct layout *layout = layouts; !role && layout < layouts + JT_COUNT(layouts); layout++) {
        if ((layout->version && layout->version != node->cgroup_version) ||
            (strcmp(scheduler, "auto") != 0 && strcmp(scheduler, jt_scheduler_names[layout->kind]) != 0))
            continue;
        role = role_in(layout, &names, node->settings->text[JT_SET_HOST]);
        found->kind = layout->kind;
    }
    found->uid = user ? jt_keyed_number(user, "/uid_") : JT_UNKNOWN;
    jt_strings_free(&names);
    return role;
}

/* A SLUID does not hold the job's id, but the title of each of its slurmstepd does, and users cannot set that. */
static char *id_in_keepers_title(const struct jt_node_context *node, const struct jt_cgroup *cgroup)
{
    struct jt_strings steps = { 0 };
    struct jt_pids pids = { 0 };
    char *raw_id = NULL, title[256];
    jt_dir_list(cgroup->fd, ".", true, &steps);
    for (size_t i = 0; i < steps.count; i++)
        jt_cgroup_keeper_pids(cgroup, steps.items[i], &pids);
    for (size_t i = 0; !raw_id && i < pids.count; i++) {
        jt_process_peek(node->proc, pids.items[i], "cmdline", title, sizeof title);
        const char *id = jt_text_after(title, "slurmstepd: [");
        int digits = id ? (int)strspn(id, DIGITS) : 0;
        if (digits && id[digits] == '.')
            raw_id = jt_format("%.*s", digits, id);
    }
    free(pids.items);
    jt_strings_free(&steps);
    return raw_id;
}

/* systemd writes brackets and dashes as \xNN. */
static char *id_in_unit_name(const char *name)
{
    struct jt_buffer id = { 0 };
    for (const char *at = name; *at; at++) {
        char byte = *at;
        if (jt_text_after(at, "\\x") && isxdigit((unsigned char)at[2]) && isxdigit((unsigned char)at[3])) {
            byte = (char)strtol((char[]){ at[2], at[3], '\0' }, NULL, 16);
            at += 3;
        }
        jt_buffer_add(&id, &byte, 1);
    }
    char *text = jt_buffer_take(&id), *raw_id = jt_pbs_raw_id(text);
    free(text);
    return raw_id;
}

/* What the N of "SEQUENCE.N" means is not documented, so the processes are asked. They can choose only among the
 * sub-jobs of that sequence, which have one owner. */
static char *id_in_environment(const struct jt_node_context *node, const struct jt_cgroup *cgroup, const char *name)
{
    struct jt_pids pids = { 0 };
    size_t digits = strspn(name, DIGITS);
    char *raw_id = NULL;
    jt_cgroup_child_pids(cgroup, ".", &pids);
    for (size_t i = 0; !raw_id && i < pids.count; i++) {
        char *id = jt_process_variable(node->proc, pids.items[i], "PBS_JOBID");
        if (id && strspn(id, DIGITS) == digits && strncmp(id, name, digits) == 0)
            raw_id = jt_pbs_raw_id(id);
        free(id);
    }
    free(pids.items);
    return raw_id;
}

char *jt_layout_raw_id(const struct jt_node_context *node, const char *path, const struct jt_found_job *found)
{
    const char *name = strrchr(path, '/') + 1, *number = jt_text_after(name, "job_");
    if (found->kind == JT_SLURM_JOB)
        return number ? jt_strdup(number) : id_in_keepers_title(node, &found->cgroup);
    if (jt_text_after(name, "pbspro-"))
        return id_in_unit_name(name + strlen("pbspro-"));
    if (fnmatch("*/jobs/" NUMBER "." NUMBER, path, FNM_EXTMATCH) == 0)
        return id_in_environment(node, &found->cgroup, name);
    return jt_pbs_raw_id(name);
}
