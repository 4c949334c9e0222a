/* The doctor's check of PBS. The server and each node keep a hook's attributes in NAME.HK, as KEY=VALUE lines, and
 * its configuration in NAME.CF. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/check.h"
#include "collector/jobs/pbs.h"
#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "lib/program/slurm_conf.h"

#define TURN_ON \
    "Set it to true in a copy of pbs_cgroups.CF, and run: " \
    "qmgr -c 'import hook pbs_cgroups application/x-config default COPY'"

struct hook {
    bool present, enabled, sees_begin, sees_epilogue, sees_requests;
    int64_t order;
};

/* An attribute that is left out has PBS's default. */
static int read_hook(const char *directory, const char *name, struct hook *hook, struct jt_error *err)
{
    jt_auto(jt_slurm_conf) attributes = { 0 };
    g_autofree char *path = jt_format("%s/%s.HK", directory, name);
    *hook = (struct hook){ 0 };
    if (jt_slurm_conf_read(&attributes, path, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    const char *order = jt_slurm_conf_value(&attributes, "order");
    const char *events = jt_slurm_conf_value(&attributes, "event");
    hook->present = true;
    hook->enabled = !jt_text_equal(jt_slurm_conf_value(&attributes, "enabled"), "false");
    hook->sees_begin = events && strstr(events, "execjob_begin");
    hook->sees_epilogue = hook->enabled && events && strstr(events, "execjob_epilogue");
    hook->sees_requests = events && strstr(events, "queuejob") && strstr(events, "modifyjob");
    hook->order = order ? strtol(order, NULL, 10) : 1;
    return 0;
}

/* The server keeps the site's resources beside the directory of hooks, and a node keeps them in it. */
static bool counts_gpus(const char *directory)
{
    static const char *const files[] = { "resourcedef", "../resourcedef" };
    for (size_t i = 0; i < JT_COUNT(files); i++) {
        g_autofree char *path = jt_format("%s/%s", directory, files[i]);
        g_autofree char *text = NULL;
        if (g_file_get_contents(path, &text, NULL, NULL) &&
            g_regex_match_simple("^ngpus\\s", text, G_REGEX_MULTILINE, 0))
            return true;
    }
    return false;
}

static bool is_off(const json_t *config, const char *key)
{
    const json_t *enabled = jt_json_at(config, key);
    return !enabled || json_is_false(enabled);
}

/* It does not ask for cpuset or memory, which confine jobs. The second limits them to 256 MB by default. */
static int check_controllers(const char *directory, json_t *items, struct jt_error *err)
{
    g_autofree char *path = jt_format("%s/pbs_cgroups.CF", directory);
    jt_auto(jt_buffer) text = { 0 };
    if (jt_file_read(AT_FDCWD, path, JT_MIB, &text, err) < 0)
        return -1;
    json_error_t problem;
    json_auto_t *config = json_loadb(text.data ? text.data : "", text.size, 0, &problem);
    if (!config)
        return jt_fail(err, EINVAL, "%s:%d: %s", path, problem.line, problem.text);
    if (is_off(config, "cgroup.cpuacct.enabled"))
        jt_check_say(items, JT_CHECK_FAILED, TURN_ON,
                     "pbs_cgroups has cgroup.cpuacct.enabled off, so jobs' cgroups cannot be used");
    if (is_off(config, "cgroup.devices.enabled") && counts_gpus(directory))
        jt_check_say(items, JT_CHECK_FAILED, TURN_ON ". Jobs that do not ask for ngpus then see no GPU.",
                     "pbs_cgroups has cgroup.devices.enabled off, so idle GPUs on shared nodes are missed");
    return 0;
}

/* While any hook has execjob_epilogue, PBS does not run the site's epilogue script. So ours may have it only where
 * pbs_cgroups does. */
static void check_our_hook(const struct hook *ours, const struct hook *cgroups, json_t *items)
{
    if (!ours->present)
        jt_check_say(items, JT_CHECK_FAILED, "Create it as docs/admins/pbs.md says.",
                     "there is no hook jobtally, so a job's CPUs and idle GPUs can be missed");
    else if (!ours->enabled)
        jt_check_say(items, JT_CHECK_FAILED, "Run: qmgr -c 'set hook jobtally enabled = true'",
                     "the hook jobtally is disabled");
    else if (!ours->sees_begin)
        jt_check_say(items, JT_CHECK_FAILED, "Run: qmgr -c 'set hook jobtally event += execjob_begin'",
                     "the hook jobtally misses the start of jobs");
    else if (ours->sees_epilogue && !cgroups->sees_epilogue)
        jt_check_say(items, JT_CHECK_FAILED, "Run: qmgr -c 'set hook jobtally event -= execjob_epilogue'",
                     "the hook jobtally keeps PBS from running mom_priv/epilogue");
    else if (!ours->sees_epilogue && cgroups->sees_epilogue)
        jt_check_say(items, JT_CHECK_FAILED, "Run: qmgr -c 'set hook jobtally event += execjob_epilogue'",
                     "the hook jobtally does not read a job's cgroup before pbs_cgroups removes it");
    else if (ours->sees_epilogue && ours->order >= cgroups->order)
        jt_check_say(items, JT_CHECK_FAILED,
                     "Run: qmgr -c 'set hook jobtally order = 50' and qmgr -c 'set hook pbs_cgroups order = 100'",
                     "pbs_cgroups may remove a job's cgroup before the hook jobtally has read it");
}

/* It never advises enabling pbs_cgroups. On cgroup v2, OpenPBS's hook holds every job. */
static int check_hooks(const char *directory, json_t *items, struct jt_error *err)
{
    struct hook cgroups, ours;
    if (read_hook(directory, "pbs_cgroups", &cgroups, err) < 0 || read_hook(directory, "jobtally", &ours, err) < 0)
        return -1;
    check_our_hook(&ours, &cgroups, items);
    return cgroups.enabled ? check_controllers(directory, items, err) : 0;
}

/* Only the server has the hooks that run on it. */
static int check_guard(const char *directory, json_t *items, struct jt_error *err)
{
    struct hook guard;
    if (read_hook(directory, "jobtally_guard", &guard, err) < 0)
        return -1;
    if (!guard.enabled || !guard.sees_requests)
        jt_check_say(items, JT_CHECK_FAILED, "Create the hook jobtally_guard as docs/admins/pbs.md says.",
                     "no hook refuses newlines in a job's account, so any user can forge accounting records");
    return 0;
}

static bool follows(const struct jt_settings *ingest, const struct stat *logs)
{
    jt_auto(jt_strings) paths = { 0 };
    jt_strings_split(&paths, ingest->text[JT_SET_FOLLOW], ",");
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        if (stat(paths.items[i], &status) == 0 && status.st_dev == logs->st_dev && status.st_ino == logs->st_ino)
            return true;
    }
    return false;
}

/* This applies only on the server, and only if ingest runs there too. */
static void check_logs(const struct jt_examination *exam, const char *home, json_t *items)
{
    const struct jt_settings *ingest = exam->ingest;
    g_autofree char *logs = jt_format("%s/server_priv/accounting", home);
    g_autofree char *fix = jt_format("Set follow = %s in ingest.conf.", logs);
    struct stat status;
    if ((ingest->text[JT_SET_FOLLOW] || ingest->text[JT_SET_INGEST_LISTEN]) && stat(logs, &status) == 0 &&
        !follows(ingest, &status))
        jt_check_say(items, JT_CHECK_FAILED, fix,
                     "ingest does not follow the accounting logs, so nothing is charged");
}

int jt_check_pbs(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    g_autofree char *home = jt_pbs_home(exam->collector);
    if (!home && !jt_text_equal(exam->collector->text[JT_SET_SCHEDULER], "pbs"))
        return jt_check_unused(exam, items, "this host has no pbs.conf, and scheduler is not pbs");
    if (!home) {
        jt_fail(err, ENOENT, "this host has no pbs.conf");
        return jt_hint(err, "Set pbs_home, or run this on PBS's server or on a node.");
    }
    g_autofree char *server = jt_format("%s/server_priv/hooks", home);
    g_autofree char *node = jt_format("%s/mom_priv/hooks", home);
    const char *directory = access(server, X_OK) == 0 || errno != ENOENT ? server : node;
    int result = access(directory, X_OK) < 0 ? jt_fail_errno(err, "cannot read %s", directory)
                                             : check_hooks(directory, items, err);
    if (result == 0 && directory == server)
        result = check_guard(directory, items, err);
    check_logs(exam, home, items);
    if (result == 0)
        jt_check_say(items, JT_CHECK_OK, NULL, "no setting in %s loses data", directory);
    return result;
}
