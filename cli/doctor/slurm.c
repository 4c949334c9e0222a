/* The doctor's check of Slurm's configuration, as this host's files have it. */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <glob.h>
#include <stdlib.h>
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

/* Whether a key's comma list has the word. A plug-in may be named without its kind, as in "cgroup". */
static bool lists(const struct jt_slurm_conf *conf, const char *key, const char *word)
{
    struct jt_strings items = { 0 };
    const char *slash = strchr(word, '/');
    bool found = false;
    jt_strings_split(&items, jt_slurm_conf_value(conf, key), ",");
    for (size_t i = 0; i < items.count; i++)
        found |= !strcasecmp(items.items[i], word) || (slash && !strcasecmp(items.items[i], slash + 1));
    jt_strings_free(&items);
    return found;
}

static bool is_on(const struct jt_slurm_conf *conf, const char *key)
{
    return lists(conf, key, "yes") || lists(conf, key, "true") || lists(conf, key, "up") || lists(conf, key, "1");
}

static void want(json_t *items, bool present, const char *loss, const char *fix)
{
    if (!present)
        jt_check_say(items, JT_CHECK_FAILED, fix, "%s", loss);
}

static void check_cgroups(const struct slurm *slurm, json_t *items)
{
    const struct jt_slurm_conf *conf = &slurm->conf, *cgroup = &slurm->cgroup;
    bool tracked = !jt_slurm_conf_value(conf, "ProctrackType") || lists(conf, "ProctrackType", "proctrack/cgroup");
    bool counted =
        lists(conf, "JobAcctGatherType", "jobacct_gather/cgroup") ||
        (lists(conf, "JobAcctGatherType", "jobacct_gather/linux") && lists(cgroup, "CgroupPlugin", "cgroup/v2"));
    want(items, !lists(cgroup, "CgroupPlugin", "disabled"), "cgroups are disabled, so no job is found",
         "Set CgroupPlugin=autodetect in cgroup.conf" RESTART);
    want(items, tracked, "jobs are not tracked by cgroups, so their processes can escape the count",
         "Set ProctrackType=proctrack/cgroup in slurm.conf" RESTART);
    want(items, counted, "jobs get no cgroup that counts CPU time, at least on cgroup v1",
         "While no job runs, set JobAcctGatherType=jobacct_gather/cgroup in slurm.conf" RESTART);
    want(items, lists(conf, "TaskPlugin", "task/cgroup"),
         "jobs' cgroups have no limits, so their cores and memory are not known",
         "Add task/cgroup to TaskPlugin in slurm.conf" RESTART);
    want(items, is_on(cgroup, "ConstrainCores"), "jobs get no cpuset, so their cores and threads are not known",
         "Set ConstrainCores=yes in cgroup.conf" RESTART);
    want(items, is_on(cgroup, "ConstrainRAMSpace"), "jobs get no memory limit, so none can be seen to come near it",
         "Set ConstrainRAMSpace=yes in cgroup.conf" RESTART);
    want(items,
         lists(conf, "PrologFlags", "Contain") || lists(conf, "PrologFlags", "X11") ||
             lists(conf, "PrologFlags", "RunInJob"),
         "jobs have no extern step, so a node without a step is not seen, nor is what ssh starts",
         "Add Contain to PrologFlags in slurm.conf" RESTART);
}

static void check_records(const struct jt_examination *exam, const struct slurm *slurm, json_t *items)
{
    const struct jt_slurm_conf *conf = &slurm->conf;
    const char *completions = jt_slurm_conf_value(conf, "JobCompType");
    bool by_completions = !exam->ingest->text[JT_SET_SACCT] && completions && *completions &&
                          !lists(conf, "JobCompType", "jobcomp/none");
    if (by_completions)
        return;
    want(items, lists(conf, "AccountingStorageType", "accounting_storage/slurmdbd"),
         "Slurm keeps no records for sacct, so nothing can be charged",
         "Run slurmdbd, set AccountingStorageType=accounting_storage/slurmdbd in slurm.conf" RESTART);
    want(items, !lists(conf, "AccountingStorageEnforce", "nojobs"),
         "Slurm records no jobs, so nothing can be charged",
         "Take nojobs out of AccountingStorageEnforce in slurm.conf" RESTART);
    want(items, !lists(conf, "AccountingStorageEnforce", "nosteps"),
         "Slurm records no steps, so a job that no collector saw has no CPU time or memory",
         "Take nosteps out of AccountingStorageEnforce in slurm.conf" RESTART);
}

/* Whether a line of one of these files, comments apart, names our hook or plug-in: 1 or 0; or -1 if one cannot be
 * read. With nesting to spare, it follows plugstack.conf's includes. */
static int names_us(const char *pattern, int nesting, struct jt_error *err)
{
    glob_t paths = { 0 };
    int found = glob(pattern, 0, NULL, &paths) == 0 || nesting
                    ? 0
                    : jt_fail(err, ENOENT, "%s is not on this host", pattern);
    for (size_t i = 0; found <= 0 && i < paths.gl_pathc; i++) {
        struct jt_buffer text = { 0 };
        struct jt_strings lines = { 0 };
        if (jt_file_read(AT_FDCWD, paths.gl_pathv[i], 16 * JT_MIB, &text, err) < 0)
            found = -1;
        jt_strings_split(&lines, text.data, "\n");
        for (size_t n = 0; found <= 0 && n < lines.count; n++) {
            char *line = lines.items[n];
            line[strcspn(line, "#")] = '\0';
            const char *more = nesting > 1 ? jt_text_after(line, "include") : NULL;
            char *included = more ? jt_slurm_conf_beside(paths.gl_pathv[i], g_strstrip((char *)more)) : NULL;
            int here = included  ? names_us(included, nesting - 1, err)
                       : nesting ? strstr(line, "jobtally.so") != NULL
                                 : strstr(line, "slurm-prolog") || strstr(line, "JOBTALLY_HOOK_DIR");
            found = here ? here : found;
            free(included);
        }
        jt_strings_free(&lines);
        jt_buffer_free(&text);
    }
    globfree(&paths);
    return found;
}

static int has_hook(const struct slurm *slurm, struct jt_error *err)
{
    enum { NESTING = 4 };
    const struct jt_strings *pairs = &slurm->conf.pairs;
    const char *name = jt_slurm_conf_value(&slurm->conf, "PlugStackConfig");
    char *stack = jt_slurm_conf_beside(slurm->path, name ? name : "plugstack.conf");
    int found = names_us(stack, NESTING, err);
    for (size_t i = 0; found <= 0 && i < pairs->count; i += 2) { /* newer Slurms take several */
        const char *value = pairs->items[i + 1];
        if (strcasecmp(pairs->items[i], "Prolog") != 0 || !*value)
            continue;
        char *prolog = jt_slurm_conf_beside(slurm->path, value);
        int here = jt_text_ends_with(prolog, "jobtally/slurm-prolog") ? 1 : names_us(prolog, 0, err);
        found = here ? here : found;
        free(prolog);
    }
    free(stack);
    return found;
}

static void check_gpus(const struct slurm *slurm, json_t *items)
{
    struct jt_error err;
    if (!lists(&slurm->conf, "GresTypes", "gpu"))
        return;
    want(items, lists(&slurm->conf, "AccountingStorageTRES", "gres/gpu"),
         "GPUs are not tracked, so jobs' records show none, and none is charged",
         "Add gres/gpu to AccountingStorageTRES in slurm.conf" RESTART);
    int hook = has_hook(slurm, &err);
    if (hook < 0)
        jt_check_say(items, JT_CHECK_UNKNOWN, "Run this on a compute node, as root.",
                     "cannot tell whether the collector learns of jobs' GPUs: %s", err.text);
    want(items, hook != 0, "neither the plug-in nor the Prolog hook tells the collector which GPUs a job has",
         "Add jobtally.so to plugstack.conf, or call slurm-prolog from the Prolog; see docs/slurm.md.");
}

static void check_name(const struct jt_examination *exam, json_t *items)
{
    const char *ours = exam->collector->text[JT_SET_CLUSTER];
    char *slurms = jt_slurm_cluster_name();
    if (ours && slurms && strcmp(ours, slurms) != 0)
        jt_check_say(items, JT_CHECK_FAILED, "Remove the setting cluster from the collector's configuration.",
                     "the collector calls the cluster %s and Slurm calls it %s, so samples never meet their jobs",
                     ours, slurms);
    free(slurms);
}

static int read_files(struct slurm *slurm, struct jt_error *err)
{
    if (jt_slurm_conf_read(&slurm->conf, slurm->path, err) < 0)
        return -1;
    char *path = jt_slurm_conf_beside(slurm->path, "cgroup.conf");
    int result = g_file_test(path, G_FILE_TEST_EXISTS) ? jt_slurm_conf_read(&slurm->cgroup, path, err) : 0;
    free(path);
    return result;
}

int jt_check_slurm(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    struct slurm slurm = { jt_slurm_conf_path() };
    const char *scheduler = exam->collector->text[JT_SET_SCHEDULER];
    if (jt_text_equal(scheduler, "pbs") || jt_text_equal(scheduler, "container"))
        return jt_check_unused(exam, items, "the scheduler is not Slurm");
    if (!slurm.path && !exam->ingest->text[JT_SET_SACCT] && !jt_text_equal(scheduler, "slurm"))
        return jt_check_unused(exam, items, "this host has no slurm.conf, and sacct is not set");
    if (!slurm.path) {
        jt_fail(err, ENOENT, "this host has no slurm.conf");
        return jt_hint(err, "Name it in SLURM_CONF, or run this on a host that has it.");
    }
    int result = read_files(&slurm, err);
    if (result == 0) {
        check_cgroups(&slurm, items);
        check_records(exam, &slurm, items);
        check_gpus(&slurm, items);
        check_name(exam, items);
        jt_check_say(items, JT_CHECK_OK, NULL, "no setting in or beside %s loses data", slurm.path);
    }
    jt_slurm_conf_free(&slurm.cgroup);
    jt_slurm_conf_free(&slurm.conf);
    return result;
}
