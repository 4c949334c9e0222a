#include "collector/process/allowance.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>

#include "collector/cgroup/topology.h"
#include "collector/device/amd.h"
#include "collector/device/node_gpus.h"
#include "collector/process/proc.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

/* In millionths of a CPU. */
static int64_t quota_in(const char *directory)
{
    char text[64];
    int dir = jt_dir_open(AT_FDCWD, directory);
    int64_t quota = jt_file_number(dir, "cpu.cfs_quota_us"), period = jt_file_number(dir, "cpu.cfs_period_us");
    if (jt_file_peek(dir, "cpu.max", text, sizeof text) > 0) {
        quota = jt_keyed_number(text, "");
        period = jt_keyed_number(text + strcspn(text, " "), " ");
    }
    jt_close(dir);
    return quota > 0 && period > 0 ? jt_max(jt_scale(quota, JT_MILLION, period), 1) : JT_UNKNOWN;
}

/* Of our own cgroup and those above it. A container may see only the lower part of its path, mounted at the top;
 * the walk up ends there too. */
static int64_t tightest_quota(int proc, const char *cgroup_root, const char *controller)
{
    jt_autofree char *path = jt_own_cgroup_path(proc, controller);
    if (!path)
        return JT_UNKNOWN;
    int64_t ppm = JT_UNKNOWN;
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        jt_autofree char *directory = jt_format("%s/%s%s", cgroup_root, controller, path);
        ppm = jt_min(ppm, quota_in(directory));
    }
    return ppm;
}

void jt_allowance_cpus(const struct jt_settings *settings, int64_t cpus, struct jt_event *facts)
{
    struct jt_cpuset set = { 0 };
    if (sched_getaffinity(0, sizeof set, (cpu_set_t *)&set) == 0)
        jt_topology_describe(settings->text[JT_SET_SYSFS_ROOT], &set, facts);
    const char *root = settings->text[JT_SET_CGROUP_ROOT];
    int proc = jt_dir_open(AT_FDCWD, "/proc");
    int64_t allowed = facts->cpus,
            quota = jt_min(tightest_quota(proc, root, ""), tightest_quota(proc, root, "cpu"));
    jt_close(proc);
    if (jt_known(cpus)) {
        facts->cpus = cpus;
    } else if (jt_known(quota) && quota / JT_MILLION < jt_or(allowed, JT_CPUS_MAX)) {
        facts->cpus = (quota + JT_MILLION - 1) / JT_MILLION;
        facts->cpu_quota_ppm = quota; /* even a whole number, since ranks in one container share it */
    }
    /* The kernel spreads a few threads over whole cores. More CPUs than the mask has are taken to be cores. */
    if (jt_known(facts->cores))
        facts->cores = facts->cpus > allowed ? facts->cpus : jt_min(facts->cores, facts->cpus);
}

/* The entries of `list`, with indices looked up in `among` unless that is NULL. The runtimes stop at the first
 * entry that names nothing, such as -1. */
static struct jt_strings pick(const char *list, const struct jt_strings *among)
{
    jt_auto(jt_strings) named = { 0 };
    struct jt_strings picked = { 0 };
    jt_strings_split(&named, list, ",");
    for (size_t i = 0; i < named.count; i++) {
        const char *name = named.items[i];
        int64_t index = jt_parse_count(name);
        bool uuid = jt_text_after(name, "GPU-") || jt_text_after(name, "MIG-");
        if (!uuid && (index < 0 || (among && index >= (int64_t)among->count)))
            break;
        jt_strings_push(&picked, jt_strdup(uuid || !among ? name : among->items[index]));
    }
    return picked;
}

char *jt_allowance_gpus(const struct jt_settings *settings)
{
    const char *rocr = getenv("ROCR_VISIBLE_DEVICES"), *cuda = getenv("CUDA_VISIBLE_DEVICES");
    const char *hip = getenv("HIP_VISIBLE_DEVICES");
    jt_auto(jt_strings) amd = { 0 };
    if (rocr || cuda || hip)
        jt_amd_rocm_order(settings->text[JT_SET_SYSFS_ROOT], &amd);
    if (!amd.count || (cuda && jt_gpus_indices_are_nvidias(settings))) {
        jt_auto(jt_strings) nvidia = pick(cuda, NULL);
        return cuda ? jt_strings_join(&nvidia, ",") : NULL;
    }
    /* HIP chooses among the GPUs that ROCr shows it, by its own variable or else by CUDA's. An empty one is unset.
     */
    if (!hip || !*hip)
        hip = cuda && *cuda ? cuda : NULL;
    jt_auto(jt_strings) of_rocr = pick(rocr, &amd);
    jt_auto(jt_strings) of_hip = pick(hip, rocr ? &of_rocr : &amd);
    return rocr || hip ? jt_strings_join(hip ? &of_hip : &of_rocr, ",") : NULL;
}
