/* The doctor's check of Slurm's configuration, as this host's files have it. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "cli/doctor/check.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "lib/program/slurm_conf.h"

#define RESTART ", and restart Slurm's daemons."

struct slurm {
    const char *path;
    struct jt_slurm_conf conf, cgroup;
};

static void slurm_free(struct slurm *slurm)
{
    jt_slurm_conf_free(&slurm->conf);
    jt_slurm_conf_free(&slurm->cgroup);
}

static void want(json_t *items, bool present, const char *loss, const char *fix)
{
    if (!present)
        jt_check_say(items, JT_CHECK_FAILED, fix, "%s", loss);
}

static void check_cgroups(const struct slurm *slurm, json_t *items)
{
    const struct jt_slurm_conf *conf = &slurm->conf, *cgroup = &slurm->cgroup;
    bool tracked = !jt_slurm_conf_value(conf, "ProctrackType") ||
                   jt_slurm_conf_lists(conf, "ProctrackType", "proctrack/cgroup");
    bool counted = jt_slurm_conf_lists(conf, "JobAcctGatherType", "jobacct_gather/cgroup") ||
                   (jt_slurm_conf_lists(conf, "JobAcctGatherType", "jobacct_gather/linux") &&
                    jt_slurm_conf_lists(cgroup, "CgroupPlugin", "cgroup/v2"));
    want(items, !jt_slurm_conf_lists(cgroup, "CgroupPlugin", "disabled"),
         "cgroups are disabled, so no job is found", "Set CgroupPlugin=autodetect in cgroup.conf" RESTART);
    want(items, tracked, "jobs are not tracked by cgroups, so their processes can escape the count",
         "Set ProctrackType=proctrack/cgroup in slurm.conf" RESTART);
    want(items, counted, "jobs get no cgroup that counts CPU time, at least on cgroup v1",
         "While no job runs, set JobAcctGatherType=jobacct_gather/cgroup in slurm.conf" RESTART);
    want(items, jt_slurm_conf_lists(conf, "TaskPlugin", "task/cgroup"),
         "jobs' cgroups have no limits, so their cores and memory are not known",
         "Add task/cgroup to TaskPlugin in slurm.conf" RESTART);
    want(items, jt_slurm_conf_is_on(cgroup, "ConstrainCores"),
         "jobs get no cpuset, so their cores and threads are not known",
         "Set ConstrainCores=yes in cgroup.conf" RESTART);
    want(items, jt_slurm_conf_is_on(cgroup, "ConstrainRAMSpace"),
         "jobs get no memory limit, so none can be seen to come near it",
         "Set ConstrainRAMSpace=yes in cgroup.conf" RESTART);
    want(items,
         jt_slurm_conf_lists(conf, "PrologFlags", "Contain") || jt_slurm_conf_lists(conf, "PrologFlags", "X11") ||
             jt_slurm_conf_lists(conf, "PrologFlags", "RunInJob"),
         "jobs have no extern step, so a node without a step is not seen, nor is what ssh starts",
         "Add Contain to PrologFlags in slurm.conf" RESTART);
}

static void check_completions(const struct jt_examination *exam, const struct slurm *slurm, json_t *items)
{
    const struct jt_slurm_conf *conf = &slurm->conf;
    want(items, !exam->ingest->text[JT_SET_FOLLOW] || !jt_slurm_conf_lists(conf, "JobCompType", "jobcomp/filetxt"),
         "any user can forge records in the log of jobcomp/filetxt, with a job's name or directory",
         "Use jobtally's completion script; see \"Do without slurmdbd\" in docs/admins/slurm.md.");
    const char *location = jt_slurm_conf_value(conf, "JobCompLoc");
    if (!location || !jt_text_ends_with(location, "jobtally/slurm-jobcomp"))
        return;
    g_autofree char *name = jt_slurm_cluster_name();
    g_autofree char *fix = jt_format("Set cluster = %s in ingest.conf.", name ? name : "NAME");
    want(items, exam->ingest->text[JT_SET_FOLLOW], "ingest does not follow the completion script's log",
         "Set follow = /var/log/jobtally/jobcomp.jsonl in ingest.conf.");
    want(items,
         jt_slurm_conf_lists(conf, "AccountingStorageType", "accounting_storage/slurmdbd") ||
             jt_text_equal(exam->ingest->text[JT_SET_CLUSTER], name),
         "without slurmdbd, completions name no cluster, so samples never meet their jobs", fix);
}

static void check_records(const struct jt_examination *exam, const struct slurm *slurm, json_t *items)
{
    const struct jt_slurm_conf *conf = &slurm->conf;
    const char *completions = jt_slurm_conf_value(conf, "JobCompType");
    bool by_completions = !exam->ingest->text[JT_SET_SACCT] && completions && *completions &&
                          !jt_slurm_conf_lists(conf, "JobCompType", "jobcomp/none");
    if (by_completions) {
        check_completions(exam, slurm, items);
        return;
    }
    want(items, jt_slurm_conf_lists(conf, "AccountingStorageType", "accounting_storage/slurmdbd"),
         "Slurm keeps no records for sacct, so nothing can be charged",
         "Run slurmdbd, set AccountingStorageType=accounting_storage/slurmdbd in slurm.conf" RESTART);
    want(items, !jt_slurm_conf_lists(conf, "AccountingStorageEnforce", "nojobs"),
         "Slurm records no jobs, so nothing can be charged",
         "Take nojobs out of AccountingStorageEnforce in slurm.conf" RESTART);
    want(items, !jt_slurm_conf_lists(conf, "AccountingStorageEnforce", "nosteps"),
         "Slurm records no steps, so a job that no collector saw has no CPU time or memory",
         "Take nosteps out of AccountingStorageEnforce in slurm.conf" RESTART);
}

/* A search for jobtally's plug-in or Prolog hook in Slurm's files. */
struct search {
    bool found, unreadable;
    struct jt_error err; /* why a file is unreadable */
};

/* Adds the lines of a file, without their comments. */
static void read_lines(struct search *search, const char *path, struct jt_strings *lines)
{
    jt_auto(jt_buffer) text = { 0 };
    if (jt_file_read(AT_FDCWD, path, 16 * JT_MIB, &text, &search->err) < 0)
        search->unreadable = true;
    jt_strings_split(lines, text.data, "\n");
    for (size_t i = 0; i < lines->count; i++)
        lines->items[i][strcspn(lines->items[i], "#")] = '\0';
}

/* Follows includes up to that depth. */
static void search_plugstack(struct search *search, const char *pattern, int depth)
{
    glob_t paths = { 0 };
    glob(pattern, 0, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        jt_auto(jt_strings) lines = { 0 };
        read_lines(search, paths.gl_pathv[i], &lines);
        for (size_t n = 0; n < lines.count; n++) {
            char *name = depth ? (char *)jt_text_after(lines.items[n], "include") : NULL;
            g_autofree char *included = name ? jt_slurm_conf_beside(paths.gl_pathv[i], g_strstrip(name)) : NULL;
            if (included)
                search_plugstack(search, included, depth - 1);
            else if (strstr(lines.items[n], "jobtally.so"))
                search->found = true;
        }
    }
    globfree(&paths);
}

static void search_prolog(struct search *search, const char *pattern)
{
    search->found |= jt_text_ends_with(pattern, "jobtally/slurm-prolog");
    glob_t paths = { 0 };
    if (glob(pattern, 0, NULL, &paths) != 0) {
        jt_fail(&search->err, ENOENT, "%s is not on this host", pattern);
        search->unreadable = true;
    }
    jt_auto(jt_strings) lines = { 0 };
    for (size_t i = 0; i < paths.gl_pathc; i++)
        read_lines(search, paths.gl_pathv[i], &lines);
    for (size_t i = 0; i < lines.count; i++)
        search->found |= strstr(lines.items[i], "slurm-prolog") || strstr(lines.items[i], "JOBTALLY_HOOK_DIR");
    globfree(&paths);
}

static void search_hooks(struct search *search, const struct slurm *slurm)
{
    enum { INCLUDE_DEPTH = 3 };
    const char *name = jt_slurm_conf_value(&slurm->conf, "PlugStackConfig");
    g_autofree char *stack = jt_slurm_conf_beside(slurm->path, name ? name : "plugstack.conf");
    search_plugstack(search, stack, INCLUDE_DEPTH);
    const struct jt_strings *pairs = &slurm->conf.pairs;
    for (size_t i = 0; i < pairs->count; i += 2) { /* newer versions of Slurm take several Prologs */
        if (strcasecmp(pairs->items[i], "Prolog") != 0 || !*pairs->items[i + 1])
            continue;
        g_autofree char *prolog = jt_slurm_conf_beside(slurm->path, pairs->items[i + 1]);
        search_prolog(search, prolog);
    }
}

static void check_gpus(const struct slurm *slurm, json_t *items)
{
    if (!jt_slurm_conf_lists(&slurm->conf, "GresTypes", "gpu"))
        return;
    want(items, jt_slurm_conf_lists(&slurm->conf, "AccountingStorageTRES", "gres/gpu"),
         "GPUs are not tracked, so jobs' records show none, and none is charged",
         "Add gres/gpu to AccountingStorageTRES in slurm.conf" RESTART);
    want(items, jt_slurm_conf_is_on(&slurm->cgroup, "ConstrainDevices"),
         "a job can use GPUs that it was not given, and then neither it nor their holder can be judged",
         "Set ConstrainDevices=yes in cgroup.conf" RESTART);
    struct search search = { 0 };
    search_hooks(&search, slurm);
    if (!search.found && search.unreadable)
        jt_check_say(items, JT_CHECK_UNKNOWN, "Run this on a compute node, as root.",
                     "cannot tell whether the collector learns of jobs' GPUs: %s", search.err.text);
    want(items, search.found || search.unreadable,
         "neither the plug-in nor the Prolog hook tells the collector which GPUs a job has",
         "Add jobtally.so to plugstack.conf, or call slurm-prolog from the Prolog; see docs/admins/slurm.md.");
}

static void check_name(const struct jt_examination *exam, json_t *items)
{
    const char *ours = exam->collector->text[JT_SET_CLUSTER];
    g_autofree char *slurms = jt_slurm_cluster_name();
    if (ours && slurms && strcmp(ours, slurms) != 0)
        jt_check_say(items, JT_CHECK_FAILED, "Remove the setting cluster from the collector's configuration.",
                     "the collector calls the cluster %s and Slurm calls it %s, so samples never meet their jobs",
                     ours, slurms);
}

static int read_files(struct slurm *slurm, struct jt_error *err)
{
    if (jt_slurm_conf_read(&slurm->conf, slurm->path, err) < 0)
        return -1;
    g_autofree char *path = jt_slurm_conf_beside(slurm->path, "cgroup.conf");
    return g_file_test(path, G_FILE_TEST_EXISTS) ? jt_slurm_conf_read(&slurm->cgroup, path, err) : 0;
}

/* Slurm looks for these words anywhere in the value. */
static bool hides_jobs(const struct jt_slurm_conf *conf)
{
    const char *value = jt_slurm_conf_value(conf, "PrivateData");
    return value && (strcasestr(value, "job") || strcasestr(value, "all"));
}

enum jt_status jt_slurm_job_privacy(void)
{
    const char *path = jt_slurm_conf_path();
    if (!path)
        return JT_CHECK_OK;
    struct jt_error unread;
    jt_auto(jt_slurm_conf) dbd = { 0 }, conf = { 0 };
    g_autofree char *dbd_path = jt_slurm_conf_beside(path, "slurmdbd.conf");
    if (jt_slurm_conf_read(&dbd, dbd_path, &unread) == 0)
        return hides_jobs(&dbd) ? JT_CHECK_FAILED : JT_CHECK_OK;
    jt_slurm_conf_read(&conf, path, &unread);
    return hides_jobs(&conf) ? JT_CHECK_UNKNOWN : JT_CHECK_OK;
}

int jt_check_slurm(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    jt_auto(slurm) slurm = { jt_slurm_conf_path() };
    const char *scheduler = exam->collector->text[JT_SET_SCHEDULER];
    if (jt_text_equal(scheduler, "pbs") || jt_text_equal(scheduler, "container"))
        return jt_check_unused(exam, items, "the scheduler is not Slurm");
    if (!slurm.path && !exam->ingest->text[JT_SET_SACCT] && !jt_text_equal(scheduler, "slurm"))
        return jt_check_unused(exam, items, "this host has no slurm.conf, and sacct is not set");
    if (!slurm.path) {
        jt_fail(err, ENOENT, "this host has no slurm.conf");
        return jt_hint(err, "Name it in SLURM_CONF, or run this on a host that has it.");
    }
    if (read_files(&slurm, err) < 0)
        return -1;
    check_cgroups(&slurm, items);
    check_records(exam, &slurm, items);
    check_gpus(&slurm, items);
    check_name(exam, items);
    jt_check_say(items, JT_CHECK_OK, NULL, "no setting in or beside %s loses data", slurm.path);
    return 0;
}
