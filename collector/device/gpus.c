#include "collector/device/gpus.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "collector/device/amd.h"
#include "collector/device/nvml.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

#define LONGEST_START (30 * JT_SECOND) /* without persistence mode, the driver wakes each card in turn */

struct jt_gpu_holder {
    struct jt_gpu_holder *next;
    bool assigned; /* rather than found by its processes */
};

struct jt_gpus {
    const struct jt_settings *settings;
    bool quiet;
    int users, searchers;
    struct jt_amd *amd; /* NULL while there are no users */
    bool nvidia_first;  /* indices mean NVIDIA's GPUs */
    struct jt_nvml *nvml, *stopped;
    struct jt_retry nvml_retry;
    struct jt_complaint complaint;
};

struct jt_job_gpus {
    struct jt_gpus *node;
    const struct jt_series *earlier;
    struct slot *first; /* a list, in the order of the series' device numbers */
    bool joined, searching, assigned;
    bool wants_all; /* and the node's list is not known yet */
};

struct jt_gpus *jt_gpus_new(const struct jt_settings *settings, bool quiet)
{
    struct jt_gpus *gpus = jt_alloc(1, sizeof *gpus);
    *gpus = (struct jt_gpus){ settings, quiet };
    return gpus;
}

void jt_gpus_free(struct jt_gpus *gpus)
{
    /* A moment for the threads to leave the library, whose exit handlers may run next. */
    jt_nvml_free(gpus->nvml, JT_SECOND);
    jt_nvml_free(gpus->stopped, JT_SECOND);
    free(gpus);
}

void jt_gpus_describe(const struct jt_settings *settings, struct jt_buffer *text)
{
    jt_amd_describe(settings->text[JT_SET_SYSFS_ROOT], text);
    struct jt_nvml *nvml = jt_nvml_start(settings->text[JT_SET_NVML_LIBRARY], settings->number[JT_SET_INTERVAL]);
    struct jt_error ignored;
    int64_t limit = jt_monotonic_ms() + LONGEST_START;
    while (jt_nvml_state(nvml, &ignored) > 0 && jt_monotonic_ms() < limit)
        jt_sleep_ms(5);
    jt_nvml_describe(nvml, text);
    jt_nvml_free(nvml, JT_SECOND);
}

/* The first job to join makes the node look for its GPUs. */
static void join(struct jt_job_gpus *job)
{
    struct jt_gpus *gpus = job->node;
    gpus->users += !job->joined;
    job->joined = true;
    if (gpus->amd)
        return;
    jt_autofree char *driver = jt_format("%s/driver/nvidia/gpus", gpus->settings->text[JT_SET_PROC_ROOT]);
    gpus->amd = jt_amd_open(gpus->settings->text[JT_SET_SYSFS_ROOT], gpus->settings->number[JT_SET_INTERVAL]);
    /* Beside NVIDIA cards, an AMD GPU of no known type is there for the display. */
    const struct jt_gpu *first = jt_amd_gpu(gpus->amd, 0);
    gpus->nvidia_first = !first || (!*first->type && access(driver, F_OK) == 0);
}

static void stop_nvml(struct jt_gpus *gpus)
{
    jt_nvml_stop(gpus->nvml);
    jt_nvml_free(gpus->stopped, 0);
    gpus->stopped = gpus->nvml;
    gpus->nvml = NULL;
}

static void leave(struct jt_job_gpus *job)
{
    struct jt_gpus *gpus = job->node;
    gpus->users -= job->joined;
    job->joined = false;
    if (gpus->users || !gpus->amd)
        return;
    jt_amd_close(gpus->amd);
    gpus->amd = NULL;
    struct jt_error ignored;
    /* A stuck driver is kept, or every job would lose another thread to it. A failed one is kept until need_nvml
     * has seen the failure. */
    if (gpus->nvml && jt_nvml_state(gpus->nvml, &ignored) >= 0 && !jt_nvml_is_stuck(gpus->nvml))
        stop_nvml(gpus);
}

/* Starts NVML if need be. Returns its state. `expected` says that a job was given GPUs, so a failure is worth
 * logging. */
static int need_nvml(struct jt_gpus *gpus, int64_t now, bool expected)
{
    struct jt_error err;
    if (!gpus->nvml && now < gpus->nvml_retry.at)
        return -1;
    if (!gpus->nvml) {
        gpus->nvml =
            jt_nvml_start(gpus->settings->text[JT_SET_NVML_LIBRARY], gpus->settings->number[JT_SET_INTERVAL]);
        jt_nvml_search(gpus->nvml, gpus->searchers);
    }
    int state = jt_nvml_state(gpus->nvml, &err);
    if (!state)
        gpus->nvml_retry = (struct jt_retry){ 0 };
    if (state >= 0)
        return state;
    stop_nvml(gpus);
    jt_retry_later(&gpus->nvml_retry, now);
    jt_error_prefix(&err, "NVIDIA GPUs are not measured");
    if (!gpus->quiet && (expected || err.errnum == EIO))
        jt_complain(&gpus->complaint, &err);
    return -1;
}

/* How many have been found so far: AMD's, then NVIDIA's. It starts no driver. */
static size_t count_found(struct jt_gpus *gpus)
{
    return (gpus->amd ? jt_amd_count(gpus->amd) : 0) + (gpus->nvml ? jt_nvml_count(gpus->nvml) : 0);
}

static struct jt_gpu *gpu_at(struct jt_gpus *gpus, size_t place)
{
    bool in_order;
    size_t amd_count = jt_amd_count(gpus->amd);
    return place < amd_count ? jt_amd_gpu(gpus->amd, place) : jt_nvml_gpu(gpus->nvml, place - amd_count, &in_order);
}

static struct jt_gpu *find_by_name(struct jt_gpus *gpus, const char *name, size_t count, bool in_short)
{
    struct jt_gpu *found = NULL;
    size_t length = in_short ? strlen(name) : sizeof found->uuid;
    for (size_t i = 0; i < count; i++) {
        struct jt_gpu *gpu = gpu_at(gpus, i);
        if (!gpu || (strcmp(gpu->file, name) != 0 && strncasecmp(gpu->uuid, name, length) != 0))
            continue;
        if (found)
            return NULL;
        found = gpu;
    }
    return found;
}

/* By the scheduler's index, a UUID or its unique beginning, or a device file. NULL if it is not known yet. */
static struct jt_gpu *find_gpu(struct jt_gpus *gpus, const char *name, int64_t now)
{
    int64_t index = jt_parse_count(name);
    bool in_order = false;
    if (jt_known(index) && !gpus->nvidia_first)
        return jt_amd_gpu(gpus->amd, (size_t)index);
    struct jt_gpu *gpu = jt_known(index) ? NULL : find_by_name(gpus, name, jt_amd_count(gpus->amd), false);
    if (gpu || jt_text_after(name, "/dev/dri/"))
        return gpu;
    int state = need_nvml(gpus, now, true);
    if (state < 0)
        return NULL;
    if (!jt_known(index))
        return find_by_name(gpus, name, count_found(gpus), !state);
    gpu = state ? NULL : jt_nvml_gpu(gpus->nvml, (size_t)index, &in_order);
    return in_order ? gpu : NULL;
}

/* How many indices there are; unknown if that is not known yet. */
static int64_t count_indices(struct jt_gpus *gpus, int64_t now)
{
    if (!gpus->nvidia_first)
        return (int64_t)jt_amd_count(gpus->amd);
    return need_nvml(gpus, now, false) ? JT_UNKNOWN : (int64_t)jt_nvml_count(gpus->nvml);
}

static bool is_assigned(const struct jt_gpu *gpu)
{
    const struct jt_gpu_holder *holder = gpu->holders;
    while (holder && !holder->assigned)
        holder = holder->next;
    return holder;
}

static bool is_used_by(struct jt_gpus *gpus, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now)
{
    return gpu->nvidia ? jt_nvml_is_used_by(gpus->nvml, gpu, pids) : jt_amd_is_used_by(gpus->amd, gpu, pids, now);
}

static void update_meters(struct jt_gpus *gpus, struct jt_gpu *gpu, int64_t now)
{
    if (gpu->nvidia)
        jt_nvml_update(gpus->nvml, gpu);
    else
        jt_amd_update(gpus->amd, gpu, now);
}

static int64_t memory_of(struct jt_gpus *gpus, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now)
{
    if (!gpu->nvidia)
        return jt_amd_memory_of(gpus->amd, gpu, pids, now);
    return jt_nvml_memory_of(gpus->nvml, gpu, pids, gpu->holders->assigned && !gpu->holders->next);
}

int64_t jt_gpus_poll(struct jt_gpus *gpus, int64_t now)
{
    return gpus->amd ? jt_amd_poll(gpus->amd, now) : JT_UNKNOWN;
}

enum { GPUS_MAX = 256 };

static const enum jt_metric metrics[JT_GPU_METERS] = {
    [JT_WATCHED] = JT_GPU_WATCHED,     [JT_BUSY] = JT_GPU_BUSY,           [JT_MEMORY_BUSY] = JT_GPU_MEMORY_BUSY,
    [JT_SM_ACTIVE] = JT_GPU_SM_ACTIVE, [JT_OCCUPANCY] = JT_GPU_OCCUPANCY, [JT_THROTTLED] = JT_GPU_THROTTLED,
    [JT_ENERGY] = JT_GPU_ENERGY,
};

/* One GPU of a job. Its place never changes, since that is the device number of its samples. */
struct slot {
    struct slot *next;
    unsigned place;
    char *name;    /* as assigned, until the GPU is found */
    char *address; /* once it is known */
    struct jt_gpu *gpu;
    struct jt_gpu_holder holder;
    struct jt_share shares[JT_GPU_METERS];
};

static void set_searching(struct jt_job_gpus *gpus, bool searching)
{
    if (searching == gpus->searching)
        return;
    int change = searching ? 1 : -1;
    gpus->node->searchers += change;
    if (gpus->node->nvml)
        jt_nvml_search(gpus->node->nvml, change);
    gpus->searching = searching;
}

static void release(struct jt_job_gpus *gpus, struct slot *slot)
{
    if (!slot->gpu)
        return;
    struct jt_gpu_holder **link = &slot->gpu->holders;
    while (*link != &slot->holder)
        link = &(*link)->next;
    *link = slot->holder.next;
    if (slot->gpu->nvidia)
        jt_nvml_watch(gpus->node->nvml, slot->gpu, -1);
    else
        jt_amd_released(gpus->node->amd, slot->gpu);
    slot->gpu = NULL;
}

struct jt_job_gpus *jt_job_gpus_new(struct jt_gpus *node, const struct jt_series *earlier)
{
    struct jt_job_gpus *gpus = jt_alloc(1, sizeof *gpus);
    *gpus = (struct jt_job_gpus){ node, earlier };
    return gpus;
}

bool jt_job_gpus_need_pids(const struct jt_job_gpus *gpus)
{
    return gpus->first || (!gpus->assigned && count_found(gpus->node));
}

void jt_job_gpus_free(struct jt_job_gpus *gpus)
{
    while (gpus->first) {
        struct slot *slot = gpus->first;
        gpus->first = slot->next;
        release(gpus, slot);
        free(slot->name);
        free(slot->address);
        free(slot);
    }
    set_searching(gpus, false);
    leave(gpus);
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

static void take(struct jt_job_gpus *gpus, struct slot *slot, struct jt_gpu *gpu, int64_t now)
{
    slot->gpu = gpu;
    slot->holder.assigned = gpus->assigned;
    free(slot->address);
    slot->address = jt_strdup(gpu->address);
    if (gpu->nvidia)
        jt_nvml_watch(gpus->node->nvml, gpu, 1);
    update_meters(gpus->node, gpu, now);
    if (!gpu->holders)
        gpu->energy_given = gpu->meters[JT_ENERGY];
    struct jt_gpu_holder **end = &gpu->holders;
    while (*end)
        end = &(*end)->next;
    slot->holder.next = NULL;
    *end = &slot->holder;
    for (int i = 0; i < JT_GPU_METERS; i++)
        slot->shares[i] = jt_share_begin(&gpu->meters[i], gpus->earlier, metrics[i], slot->place);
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
    int64_t count = 0;
    for (const struct slot *slot = gpus->first; slot; slot = slot->next) {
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
    struct jt_gpu *gpu = find_gpu(gpus->node, name, now);
    struct slot *slot = gpu ? slot_of(gpus, gpu) : NULL;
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

/* Takes the assigned GPUs that the driver had not named yet. Returns whether anything changed. */
static bool resolve(struct jt_job_gpus *gpus, int64_t now)
{
    int64_t count = gpus->wants_all ? count_indices(gpus->node, now) : JT_UNKNOWN;
    bool changed = jt_known(count);
    for (int64_t i = 0; i < count; i++) {
        jt_autofree char *index = jt_format("%d", (int)i);
        add_name(gpus, index, now);
    }
    gpus->wants_all &= !changed;
    for (struct slot *slot = gpus->first; slot; slot = slot->next) {
        struct jt_gpu *gpu = slot->name ? find_gpu(gpus->node, slot->name, now) : NULL;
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
    for (struct slot *slot = gpus->first; slot; slot = slot->next)
        if (!slot->holder.assigned)
            release(gpus, slot);
    set_searching(gpus, false);
    set_facts(gpus, recorder);
    if (!given.count && !gpus->first && !gpus->wants_all)
        leave(gpus);
}

/* After a restart, the GPUs that were found before keep their places, if the facts still name them. */
static void begin_search(struct jt_job_gpus *gpus, const struct jt_event *facts)
{
    jt_autofree char *addresses = jt_strdup(facts->gpu_addresses);
    join(gpus);
    set_searching(gpus, true);
    for (char *rest = addresses; rest;) {
        struct slot *slot = add_slot(gpus);
        if (!slot)
            return;
        slot->address = jt_strdup(strsep(&rest, ","));
    }
}

/* Takes each unassigned GPU on which the driver lists one of pids. Returns whether it took any. */
static bool search(struct jt_job_gpus *gpus, const struct jt_pids *pids, int64_t now)
{
    bool changed = false;
    if (gpus->node->nvidia_first)
        need_nvml(gpus->node, now, false);
    for (size_t place = 0; place < count_found(gpus->node); place++) {
        struct jt_gpu *gpu = gpu_at(gpus->node, place);
        if (!gpu || slot_of(gpus, gpu) || is_assigned(gpu) || !is_used_by(gpus->node, gpu, pids, now))
            continue;
        struct slot *slot = gpus->first;
        while (slot && (slot->gpu || !jt_text_equal(slot->address, gpu->address)))
            slot = slot->next;
        if (!slot)
            slot = add_slot(gpus);
        if (slot)
            take(gpus, slot, gpu, now);
        changed = true;
    }
    return changed;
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
    bool searches = !gpus->assigned && pids && pids->count;
    if (searches && !gpus->searching)
        begin_search(gpus, &recorder->facts);
    if ((searches && search(gpus, pids, now)) || resolve(gpus, now))
        set_facts(gpus, recorder);
    for (struct slot *slot = gpus->first; slot; slot = slot->next) {
        if (!slot->gpu)
            continue;
        if (pids || slot->gpu->nvidia)
            update_meters(gpus->node, slot->gpu, now);
        note_meters(slot, recorder);
        if (pids)
            jt_recorder_note(recorder, JT_GPU_MEMORY, slot->place, memory_of(gpus->node, slot->gpu, pids, now));
    }
}
