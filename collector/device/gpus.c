#include "collector/device/gpus.h"

#include <stdlib.h>
#include <string.h>

#include "collector/device/slurm_gpus.h"
#include "lib/base/memory.h"

enum { GPUS_MAX = 256 };
enum { SEARCH_EVERY = 6 }; /* intervals, once a job has been seen on all of its GPUs and on no other */

static const enum jt_metric metrics[JT_GPU_METERS] = {
    [JT_WATCHED] = JT_GPU_WATCHED,     [JT_BUSY] = JT_GPU_BUSY,           [JT_MEMORY_BUSY] = JT_GPU_MEMORY_BUSY,
    [JT_SM_ACTIVE] = JT_GPU_SM_ACTIVE, [JT_OCCUPANCY] = JT_GPU_OCCUPANCY, [JT_THROTTLED] = JT_GPU_THROTTLED,
    [JT_ENERGY] = JT_GPU_ENERGY,
};

/* One GPU of a job. Its place never changes, since that is the device number of its samples. */
struct slot {
    struct slot *next;
    unsigned place;
    char *name;    /* of an assigned GPU that has not been found yet */
    char *address; /* once it is known */
    struct jt_gpu *gpu;
    bool used; /* the driver has listed one of the job's processes on it */
    struct jt_gpu_holder holder;
    struct jt_share shares[JT_GPU_METERS];
};

struct jt_job_gpus {
    struct jt_gpus *node;
    const struct jt_series *earlier;
    struct slot *first; /* a list, in the order of the series' device numbers */
    bool joined, searching;
    int64_t search_at;

    char *names; /* as assigned; NULL until then */
    char *slurm_conf;
    bool by_slurm;
    bool pending;  /* the names wait for the driver, or for Slurm's files */
    int64_t given; /* how many they are */
    bool denied;   /* Slurm gives out GPUs here, and gave the job none */
    bool barred;   /* nor does it let the job open one */
};

static void set_searching(struct jt_job_gpus *gpus, bool searching)
{
    if (searching != gpus->searching)
        jt_gpus_search(gpus->node, searching ? 1 : -1);
    gpus->searching = searching;
}

static void leave(struct jt_job_gpus *gpus)
{
    set_searching(gpus, false);
    if (gpus->joined)
        jt_gpus_leave(gpus->node);
    gpus->joined = false;
}

struct jt_job_gpus *jt_job_gpus_new(struct jt_gpus *node, const struct jt_series *earlier)
{
    struct jt_job_gpus *gpus = jt_alloc(1, sizeof *gpus);
    *gpus = (struct jt_job_gpus){ node, earlier };
    return gpus;
}

bool jt_job_gpus_need_pids(const struct jt_job_gpus *gpus)
{
    return gpus->first || (!gpus->barred && jt_gpus_count_found(gpus->node));
}

void jt_job_gpus_free(struct jt_job_gpus *gpus)
{
    while (gpus->first) {
        struct slot *slot = gpus->first;
        gpus->first = slot->next;
        if (slot->gpu)
            jt_gpus_release(gpus->node, slot->gpu, &slot->holder);
        free(slot->name);
        free(slot->address);
        free(slot);
    }
    leave(gpus);
    free(gpus->names);
    free(gpus->slurm_conf);
    free(gpus);
}

/* NULL if there are too many. */
static struct slot *add_slot(struct jt_job_gpus *gpus)
{
    struct slot **end = &gpus->first;
    unsigned place = 0;
    for (; *end; end = &(*end)->next)
        place++;
    if (place == GPUS_MAX)
        return NULL;
    *end = jt_alloc(1, sizeof **end);
    (*end)->place = place;
    return *end;
}

static struct slot *slot_of(const struct jt_job_gpus *gpus, const struct jt_gpu *gpu)
{
    struct slot *slot = gpus->first;
    while (slot && slot->gpu != gpu)
        slot = slot->next;
    return slot;
}

/* After a restart, the job's GPUs keep their places, which the facts still name. */
static void join(struct jt_job_gpus *gpus, const struct jt_event *facts)
{
    if (gpus->joined)
        return;
    gpus->joined = true;
    jt_gpus_join(gpus->node);
    jt_autofree char *addresses = jt_strdup(facts->gpu_addresses);
    for (char *rest = addresses; rest;) {
        struct slot *slot = add_slot(gpus);
        if (!slot)
            return;
        slot->address = jt_copy_or_null(strsep(&rest, ","));
    }
}

/* Returns the GPU's slot: the one that it has or had, or else `spare` if that is vacant, or a new one. NULL if
 * there are too many. */
static struct slot *take(struct jt_job_gpus *gpus, struct jt_gpu *gpu, struct slot *spare, int64_t now)
{
    struct slot *slot = slot_of(gpus, gpu);
    if (slot)
        return slot;
    slot = gpus->first;
    while (slot && (slot->gpu || !jt_text_equal(slot->address, gpu->address)))
        slot = slot->next;
    if (!slot)
        slot = spare && !spare->address ? spare : add_slot(gpus);
    if (!slot)
        return NULL;
    slot->gpu = gpu;
    free(slot->address);
    slot->address = jt_strdup(gpu->address);
    jt_gpus_hold(gpus->node, gpu, &slot->holder, now);
    for (int i = 0; i < JT_GPU_METERS; i++)
        slot->shares[i] = jt_share_begin(&gpu->meters[i], gpus->earlier, metrics[i], slot->place);
    return slot;
}

/* Unknown unless they all have the same. */
static int64_t memory_of_each(const struct jt_job_gpus *gpus)
{
    int64_t each = JT_UNKNOWN;
    for (const struct slot *slot = gpus->first; slot; slot = slot->next) {
        if (!slot->gpu)
            continue;
        if (!slot->gpu->memory_bytes || (jt_known(each) && each != slot->gpu->memory_bytes))
            return JT_UNKNOWN;
        each = slot->gpu->memory_bytes;
    }
    return each;
}

static void set_facts(const struct jt_job_gpus *gpus, struct jt_recorder *recorder)
{
    struct jt_event *facts = &recorder->facts;
    jt_auto(jt_buffer) addresses = { 0 };
    bool any = false;
    int64_t found = 0;
    for (const struct slot *slot = gpus->first; slot; slot = slot->next) {
        jt_buffer_printf(&addresses, "%s%s", slot->place ? "," : "", slot->address ? slot->address : "");
        any |= slot->address != NULL;
        found += slot->address && strcmp(slot->address, JT_DISOWNED_GPU) != 0;
        facts->gpu_shares_memory |= slot->gpu && slot->gpu->apu;
        if (slot->gpu && *slot->gpu->type && !facts->gpu_type)
            facts->gpu_type = jt_strdup(slot->gpu->type);
    }
    if (any) {
        free(facts->gpu_addresses);
        facts->gpu_addresses = jt_buffer_take(&addresses);
    }
    facts->gpu_memory_bytes = memory_of_each(gpus);
    if (gpus->given || !gpus->pending || !*gpus->names) /* "all" is not a number yet */
        facts->gpus = gpus->given ? gpus->given : found;
    recorder->facts_changed = true;
}

/* Gives up each GPU that only the assignment makes the job's. Its samples so far do not count either. */
static void disown_unused(struct jt_job_gpus *gpus)
{
    for (struct slot *slot = gpus->first; slot; slot = slot->next) {
        if (slot->gpu && !slot->used)
            jt_gpus_release(gpus->node, slot->gpu, &slot->holder);
        if (slot->gpu ? !slot->used : !slot->address) {
            slot->gpu = NULL;
            free(slot->address);
            slot->address = jt_strdup(JT_DISOWNED_GPU);
        }
        free(slot->name);
        slot->name = NULL;
    }
}

/* From now on, only the driver says which GPUs are the job's. */
static void doubt(struct jt_job_gpus *gpus, struct jt_event *facts, const char *why)
{
    if (!facts->gpu_doubt)
        facts->gpu_doubt = jt_text_utf8(why);
    disown_unused(gpus);
}

static void take_assigned(struct jt_job_gpus *gpus, struct jt_gpu *gpu, struct slot *spare, int64_t now)
{
    struct slot *slot = take(gpus, gpu, spare, now);
    if (!slot)
        return;
    gpus->given -= slot->holder.assigned; /* it was named twice */
    slot->holder.assigned = true;
}

/* A name that the driver does not know yet waits in a slot, which it keeps if its GPU is never found. */
static void add_name(struct jt_job_gpus *gpus, const char *name, int64_t now)
{
    struct jt_gpu *gpu = jt_gpus_find(gpus->node, name, now);
    if (gpu) {
        take_assigned(gpus, gpu, NULL, now);
        return;
    }
    struct slot *slot = gpus->first;
    while (slot && (slot->gpu || slot->name || jt_text_equal(slot->address, JT_DISOWNED_GPU)))
        slot = slot->next;
    if (!slot)
        slot = add_slot(gpus);
    if (slot)
        slot->name = jt_strdup(name);
}

/* Indices in their own order, so that 10 follows 9. */
static int by_name(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* A device cgroup also lists files that every job needs, such as /dev/kfd and /dev/nvidiactl. */
static void split_names(const char *list, struct jt_strings *names)
{
    jt_auto(jt_strings) all = { 0 };
    jt_strings_split(&all, list, ",");
    jt_strings_sort_unique(&all);
    JT_SORT(all.items, all.count, by_name);
    for (size_t i = 0; i < all.count && names->count < GPUS_MAX; i++)
        if (*all.items[i] != '/' || jt_is_gpu_file(all.items[i]))
            jt_strings_push(names, jt_strdup(all.items[i]));
}

/* A job that Slurm gave no GPU need not keep the driver loaded, if it cannot open one. Returns 1 if that is not
 * known yet. */
static int learn_if_barred(struct jt_job_gpus *gpus, int64_t now)
{
    const struct jt_gres_conf *gres = jt_gpus_gres(gpus->node, gpus->slurm_conf, now);
    if (!gres)
        return 1;
    gpus->denied = gres->count > 0 && !gres->no_consume;
    gpus->barred = gpus->denied && gres->constrained && !gpus->first;
    if (gpus->barred)
        leave(gpus);
    return 0;
}

/* Adds the assignment's names, as jt_gpus_find takes them. Returns as jt_slurm_gpus_translate does. */
static int spell_out(struct jt_job_gpus *gpus, struct jt_strings *names, int64_t now, struct jt_error *err)
{
    if (jt_text_equal(gpus->names, "all")) {
        int64_t count = jt_gpus_count_indices(gpus->node, now);
        for (int i = 0; i < count; i++)
            jt_strings_push(names, jt_format("%d", i));
        gpus->given = jt_or(count, 0);
        return !jt_known(count);
    }
    split_names(gpus->names, names);
    gpus->given = (int64_t)names->count;
    if (!gpus->by_slurm)
        return 0;
    if (!names->count)
        return learn_if_barred(gpus, now);
    return jt_slurm_gpus_translate(gpus->node, gpus->slurm_conf, names, now, err);
}

/* Takes the assigned GPUs that were not known until now. Returns whether anything changed. */
static bool resolve(struct jt_job_gpus *gpus, struct jt_event *facts, int64_t now)
{
    jt_auto(jt_strings) names = { 0 };
    struct jt_error err;
    int result = gpus->pending ? spell_out(gpus, &names, now, &err) : 1;
    bool changed = result <= 0;
    gpus->pending &= !changed;
    if (result < 0)
        doubt(gpus, facts, err.text);
    for (size_t i = 0; !result && !facts->gpu_doubt && i < names.count; i++)
        add_name(gpus, names.items[i], now);
    for (struct slot *slot = gpus->first; slot; slot = slot->next) {
        struct jt_gpu *gpu = slot->name ? jt_gpus_find(gpus->node, slot->name, now) : NULL;
        if (!gpu)
            continue;
        take_assigned(gpus, gpu, slot, now);
        free(slot->name);
        slot->name = NULL;
        changed = true;
    }
    return changed;
}

/* The last assignment was an earlier run's, and so was any doubt about it. */
static void forget_assignment(struct jt_job_gpus *gpus, struct jt_event *facts)
{
    disown_unused(gpus);
    for (struct slot *slot = gpus->first; slot; slot = slot->next)
        slot->holder.assigned = slot->holder.intruded = false;
    gpus->denied = gpus->barred = false;
    free(gpus->names);
    free(facts->gpu_doubt);
    facts->gpu_doubt = NULL;
}

void jt_job_gpus_assign(struct jt_job_gpus *gpus, const char *names, struct jt_recorder *recorder, int64_t now)
{
    if (jt_text_equal(gpus->names, names))
        return;
    if (gpus->names)
        forget_assignment(gpus, &recorder->facts);
    gpus->names = jt_strdup(names);
    gpus->pending = true;
    if (*names || recorder->facts.gpu_addresses)
        join(gpus, &recorder->facts);
    resolve(gpus, &recorder->facts, now);
    set_facts(gpus, recorder);
}

bool jt_job_gpus_assign_by_slurm(struct jt_job_gpus *gpus, const char *names, const char *slurm_conf,
                                 struct jt_recorder *recorder, int64_t now)
{
    gpus->by_slurm = true;
    free(gpus->slurm_conf);
    gpus->slurm_conf = jt_copy_or_null(slurm_conf);
    jt_job_gpus_assign(gpus, names, recorder, now);
    return gpus->given || gpus->denied || gpus->pending;
}

/* Returns whether the GPU was given to any other job. */
static bool intrude(struct jt_gpu *gpu, bool certain)
{
    bool given = false;
    for (struct jt_gpu_holder *holder = gpu->holders; holder; holder = holder->next) {
        holder->intruded |= holder->assigned && certain;
        given |= holder->assigned;
    }
    return given;
}

/* Takes each GPU on which the driver lists one of pids; but a job that was given none takes none of another's.
 * Returns whether it took any. */
static bool search(struct jt_job_gpus *gpus, const struct jt_pids *pids, int64_t now)
{
    jt_autofree struct jt_gpu **used = jt_gpus_used_by(gpus->node, pids, now);
    bool changed = false;
    for (struct jt_gpu **gpu = used; *gpu; gpu++) {
        struct slot *slot = slot_of(gpus, *gpu);
        bool anothers = !(slot && slot->holder.assigned) && intrude(*gpu, gpus->names && !gpus->pending);
        if (!slot && (!anothers || gpus->given)) {
            slot = take(gpus, *gpu, NULL, now);
            changed = true;
        }
        if (slot)
            slot->used = true;
    }
    return changed;
}

/* Returns whether the driver contradicts an assignment for the first time. */
static bool compare_with_driver(struct jt_job_gpus *gpus, struct jt_event *facts)
{
    if (facts->gpu_doubt || gpus->pending || (!gpus->given && !gpus->denied))
        return false;
    const char *why = NULL;
    for (const struct slot *slot = gpus->first; slot; slot = slot->next) {
        if (slot->gpu && !slot->holder.assigned)
            why = "a job's processes used a GPU that it was not given";
        else if (slot->gpu && slot->holder.intruded && !why)
            why = "a job's GPU was used by another job, which was not given it";
    }
    if (why)
        doubt(gpus, facts, why);
    return why;
}

static bool is_seen_on_all(const struct jt_job_gpus *gpus)
{
    int64_t used = 0;
    for (const struct slot *slot = gpus->first; slot; slot = slot->next)
        used += slot->used;
    return gpus->given && used >= gpus->given;
}

/* Brings the list of the job's GPUs up to date. */
static void follow(struct jt_job_gpus *gpus, const struct jt_pids *pids, struct jt_recorder *recorder, int64_t now)
{
    struct jt_event *facts = &recorder->facts;
    bool has_pids = pids && pids->count;
    if (has_pids && !gpus->barred) {
        join(gpus, facts);
        set_searching(gpus, true);
    }
    /* Until all are listed, a GPU that the job uses may be one whose name is still to be resolved. */
    bool listed = gpus->joined && jt_gpus_are_listed(gpus->node, now);
    bool changed = resolve(gpus, facts, now);
    bool due = now >= gpus->search_at || facts->gpu_doubt || !is_seen_on_all(gpus);
    if (listed && has_pids && gpus->searching && due) {
        changed |= search(gpus, pids, now);
        gpus->search_at = now + SEARCH_EVERY * facts->interval_ms;
    }
    changed |= listed && compare_with_driver(gpus, facts);
    if (changed)
        set_facts(gpus, recorder);
}

static void note_meters(struct slot *slot, struct jt_recorder *recorder)
{
    struct jt_gpu *gpu = slot->gpu;
    for (int i = 0; i < JT_GPU_METERS; i++) {
        /* Of jobs that share a GPU, the earliest has its energy, so that it counts once. */
        if (i == JT_ENERGY && gpu->holders != &slot->holder)
            continue;
        int64_t step = jt_meter_take(&gpu->meters[i], i == JT_ENERGY ? &gpu->energy_given : &slot->shares[i].seen);
        jt_share_note(&slot->shares[i], step, recorder);
    }
}

void jt_job_gpus_note(struct jt_job_gpus *gpus, const struct jt_pids *pids, struct jt_recorder *recorder,
                      int64_t now)
{
    follow(gpus, pids, recorder, now);
    for (struct slot *slot = gpus->first; slot; slot = slot->next) {
        if (!slot->gpu)
            continue;
        if (pids || slot->gpu->nvidia)
            jt_gpus_update(gpus->node, slot->gpu, now);
        note_meters(slot, recorder);
        if (pids)
            jt_recorder_note(recorder, JT_GPU_MEMORY, slot->place,
                             jt_gpus_memory_of(gpus->node, slot->gpu, pids, now));
    }
}
