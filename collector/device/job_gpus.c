#include "collector/device/job_gpus.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/units.h"

enum { GPUS_MAX = 256 };

static const enum jt_metric metrics[JT_GPU_METERS] = {
    [JT_WATCHED] = JT_GPU_WATCHED,     [JT_BUSY] = JT_GPU_BUSY,           [JT_MEMORY_BUSY] = JT_GPU_MEMORY_BUSY,
    [JT_SM_ACTIVE] = JT_GPU_SM_ACTIVE, [JT_OCCUPANCY] = JT_GPU_OCCUPANCY, [JT_THROTTLED] = JT_GPU_THROTTLED,
    [JT_ENERGY] = JT_GPU_ENERGY,
};

/* A place never moves, since samples name it. */
struct jt_job_gpu {
    struct jt_job_gpu *next;
    unsigned place;
    char *name;    /* as assigned, until the GPU is found */
    char *address; /* once it is known */
    struct jt_gpu *gpu;
    struct jt_gpu_holder holder;
    struct jt_share shares[JT_GPU_METERS];
};

static void join(struct jt_job_gpus *gpus)
{
    if (!gpus->joined)
        jt_gpus_join(gpus->node);
    gpus->joined = true;
}

static void set_searching(struct jt_job_gpus *gpus, bool searching)
{
    if (searching != gpus->searching)
        jt_gpus_search(gpus->node, searching ? 1 : -1);
    gpus->searching = searching;
}

static void release(struct jt_job_gpus *gpus, struct jt_job_gpu *slot)
{
    if (slot->gpu)
        jt_gpus_release(gpus->node, slot->gpu, &slot->holder);
    slot->gpu = NULL;
}

void jt_job_gpus_free(struct jt_job_gpus *gpus)
{
    while (gpus->first) {
        struct jt_job_gpu *slot = gpus->first;
        gpus->first = slot->next;
        release(gpus, slot);
        free(slot->name);
        free(slot->address);
        free(slot);
    }
    set_searching(gpus, false);
    if (gpus->joined)
        jt_gpus_leave(gpus->node);
}

/* NULL if there are too many. */
static struct jt_job_gpu *add_slot(struct jt_job_gpus *gpus)
{
    struct jt_job_gpu **end = &gpus->first;
    unsigned place = 0;
    for (; *end; end = &(*end)->next)
        place++;
    if (place == GPUS_MAX)
        return NULL;
    *end = jt_alloc(1, sizeof **end);
    (*end)->place = place;
    return *end;
}

static struct jt_job_gpu *slot_of(const struct jt_job_gpus *gpus, const struct jt_gpu *gpu)
{
    struct jt_job_gpu *slot = gpus->first;
    while (slot && slot->gpu != gpu)
        slot = slot->next;
    return slot;
}

static void take(struct jt_job_gpus *gpus, struct jt_job_gpu *slot, struct jt_gpu *gpu, int64_t now)
{
    slot->gpu = gpu;
    slot->holder.assigned = gpus->assigned;
    free(slot->address);
    slot->address = jt_strdup(gpu->address);
    jt_gpus_hold(gpus->node, gpu, &slot->holder, now);
    for (int i = 0; i < JT_GPU_METERS; i++)
        slot->shares[i] = jt_share_begin(&gpu->meters[i], gpus->earlier, metrics[i], slot->place);
}

/* Unknown unless they all have the same. */
static int64_t memory_of_each(const struct jt_job_gpus *gpus)
{
    int64_t each = JT_UNKNOWN;
    for (const struct jt_job_gpu *slot = gpus->first; slot; slot = slot->next) {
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
    int64_t count = 0;
    for (const struct jt_job_gpu *slot = gpus->first; slot; slot = slot->next) {
        jt_buffer_printf(&addresses, "%s%s", slot->place ? "," : "", slot->address ? slot->address : "");
        any |= slot->address != NULL;
        count += slot->gpu || slot->name || !gpus->assigned;
        facts->gpu_shares_memory |= slot->gpu && slot->gpu->apu;
        if (slot->gpu && *slot->gpu->type && !facts->gpu_type)
            facts->gpu_type = jt_strdup(slot->gpu->type);
    }
    if (any) {
        free(facts->gpu_addresses);
        facts->gpu_addresses = jt_buffer_take(&addresses);
    }
    facts->gpu_memory_bytes = memory_of_each(gpus);
    if (!gpus->wants_all)
        facts->gpus = count;
    recorder->facts_changed = true;
}

/* A GPU that the job's processes were seen on before keeps its place. */
static void add_name(struct jt_job_gpus *gpus, const char *name, int64_t now)
{
    struct jt_gpu *gpu = jt_gpus_find(gpus->node, name, now);
    struct jt_job_gpu *slot = gpu ? slot_of(gpus, gpu) : NULL;
    if (slot) {
        slot->holder.assigned = true;
        return;
    }
    slot = add_slot(gpus);
    if (slot && gpu)
        take(gpus, slot, gpu, now);
    else if (slot)
        slot->name = jt_strdup(name);
}

static void release_unassigned(struct jt_job_gpus *gpus)
{
    for (struct jt_job_gpu *slot = gpus->first; slot; slot = slot->next)
        if (!slot->holder.assigned)
            release(gpus, slot);
}

/* Returns whether anything changed. */
static bool resolve(struct jt_job_gpus *gpus, int64_t now)
{
    int64_t count = gpus->wants_all ? jt_gpus_count(gpus->node, now) : JT_UNKNOWN;
    bool changed = jt_known(count);
    for (int64_t i = 0; i < count; i++) {
        jt_autofree char *index = jt_format("%d", (int)i);
        add_name(gpus, index, now);
    }
    gpus->wants_all &= !changed;
    gpus->waiting = gpus->wants_all;
    for (struct jt_job_gpu *slot = gpus->first; slot; slot = slot->next) {
        struct jt_gpu *gpu = slot->name ? jt_gpus_find(gpus->node, slot->name, now) : NULL;
        gpus->waiting |= slot->name && !gpu;
        if (!gpu)
            continue;
        if (!slot_of(gpus, gpu))
            take(gpus, slot, gpu, now);
        free(slot->name);
        slot->name = NULL;
        changed = true;
    }
    return changed;
}

/* Indices in their own order, so that 10 follows 9. */
static int by_name(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* A device cgroup also lists files that every job needs, such as /dev/kfd and /dev/nvidiactl. */
static bool names_a_gpu(const char *name)
{
    const char *number = jt_text_after(name, "/dev/nvidia");
    return *name != '/' || jt_text_after(name, "/dev/dri/renderD") || (number && jt_known(jt_parse_count(number)));
}

void jt_job_gpus_assign(struct jt_job_gpus *gpus, const char *names, struct jt_recorder *recorder, int64_t now)
{
    if (gpus->assigned)
        return;
    jt_auto(jt_strings) given = { 0 };
    gpus->assigned = true;
    gpus->wants_all = jt_text_equal(names, "all");
    jt_strings_split(&given, gpus->wants_all ? NULL : names, ",");
    jt_strings_sort_unique(&given);
    JT_SORT(given.items, given.count, by_name);
    if (given.count || gpus->wants_all)
        join(gpus);
    for (size_t i = 0; i < given.count && i < GPUS_MAX; i++)
        if (names_a_gpu(given.items[i]))
            add_name(gpus, given.items[i], now);
    resolve(gpus, now);
    release_unassigned(gpus);
    set_searching(gpus, false);
    set_facts(gpus, recorder);
    if (gpus->joined && !given.count && !gpus->first && !gpus->wants_all) {
        jt_gpus_leave(gpus->node);
        gpus->joined = false;
    }
}

/* After a restart, the GPUs that were found before keep their places, if the facts still name them. */
static void begin_search(struct jt_job_gpus *gpus, const struct jt_event *facts)
{
    jt_autofree char *addresses = jt_strdup(facts->gpu_addresses);
    join(gpus);
    set_searching(gpus, true);
    for (char *rest = addresses; rest;) {
        struct jt_job_gpu *slot = add_slot(gpus);
        if (!slot)
            return;
        slot->address = jt_strdup(strsep(&rest, ","));
    }
}

static bool search(struct jt_job_gpus *gpus, const struct jt_pids *pids, int64_t now)
{
    bool changed = false;
    for (size_t place = 0;;) {
        struct jt_gpu *gpu = jt_gpus_next_used(gpus->node, &place, pids, now);
        if (!gpu)
            return changed;
        if (slot_of(gpus, gpu))
            continue;
        struct jt_job_gpu *slot = gpus->first;
        while (slot && (slot->gpu || !jt_text_equal(slot->address, gpu->address)))
            slot = slot->next;
        if (!slot)
            slot = add_slot(gpus);
        if (slot)
            take(gpus, slot, gpu, now);
        changed = true;
    }
}

static void note_meters(struct jt_job_gpu *slot, struct jt_recorder *recorder)
{
    struct jt_gpu *gpu = slot->gpu;
    for (int i = 0; i < JT_GPU_METERS; i++) {
        /* Of jobs that share a GPU, the earliest has its energy, so that it counts once. */
        if (i == JT_ENERGY && gpu->holders != &slot->holder)
            continue;
        int64_t step = jt_meter_take(&gpu->meters[i], i == JT_ENERGY ? &gpu->energy_given : &slot->shares[i].seen);
        jt_share_note(&slot->shares[i], step, recorder, metrics[i], slot->place);
    }
}

void jt_job_gpus_note(struct jt_job_gpus *gpus, const struct jt_pids *pids, struct jt_recorder *recorder,
                      int64_t now)
{
    bool searches = !gpus->assigned && pids && pids->count;
    if (searches && !gpus->searching)
        begin_search(gpus, &recorder->facts);
    if ((searches && search(gpus, pids, now)) || (gpus->waiting && resolve(gpus, now)))
        set_facts(gpus, recorder);
    for (struct jt_job_gpu *slot = gpus->first; slot; slot = slot->next) {
        if (!slot->gpu)
            continue;
        if (pids || slot->gpu->nvidia)
            jt_gpus_read(gpus->node, slot->gpu, now);
        note_meters(slot, recorder);
        if (pids)
            jt_recorder_note(recorder, JT_GPU_MEMORY, slot->place,
                             jt_gpus_memory_of(gpus->node, slot->gpu, pids, now));
    }
}
