#include "collector/device/gpus.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

#define LONGEST_START (30 * JT_SECOND) /* without persistence mode, the driver wakes each card in turn */

void jt_gpus_free(struct jt_gpus *gpus)
{
    /* A moment for the threads to leave the library, whose exit handlers may run next. */
    jt_nvml_free(gpus->nvml, JT_SECOND);
    jt_nvml_free(gpus->stopped, JT_SECOND);
}

void jt_gpus_describe(const struct jt_settings *settings, struct jt_buffer *text)
{
    struct jt_amd amd;
    jt_amd_open(&amd, settings->text[JT_SET_SYSFS_ROOT]);
    jt_buffer_printf(text, "AMD GPUs: %zu\n", amd.count);
    for (size_t i = 0; i < amd.count; i++) {
        const struct jt_gpu *gpu = &amd.items[i].gpu;
        jt_buffer_printf(text, "  GPU %zu: %s %s; ", i, gpu->address, *gpu->type ? gpu->type : "of unknown type");
        jt_amd_socket_describe(&amd.sockets[gpu->card], (int)gpu->part, text);
        jt_buffer_puts(text, "\n");
    }
    jt_amd_close(&amd);

    struct jt_nvml *nvml = jt_nvml_start(settings->text[JT_SET_NVML_LIBRARY], settings->number[JT_SET_INTERVAL]);
    struct jt_error ignored;
    int64_t limit = jt_monotonic_ms() + LONGEST_START;
    while (jt_nvml_state(nvml, &ignored) > 0 && jt_monotonic_ms() < limit)
        jt_sleep_ms(5);
    jt_nvml_describe(nvml, text);
    jt_nvml_free(nvml, JT_SECOND);
}

void jt_gpus_join(struct jt_gpus *gpus)
{
    if (gpus->users++)
        return;
    jt_autofree char *driver = jt_format("%s/driver/nvidia/gpus", gpus->settings->text[JT_SET_PROC_ROOT]);
    jt_amd_open(&gpus->amd, gpus->settings->text[JT_SET_SYSFS_ROOT]);
    /* Beside NVIDIA cards, an AMD GPU that is no Instinct is there for the display. */
    gpus->nvidia_first = !gpus->amd.count || (!gpus->amd.sockets->instinct && access(driver, F_OK) == 0);
}

static void stop_nvml(struct jt_gpus *gpus)
{
    jt_nvml_stop(gpus->nvml);
    jt_nvml_free(gpus->stopped, 0);
    gpus->stopped = gpus->nvml;
    gpus->nvml = NULL;
}

void jt_gpus_leave(struct jt_gpus *gpus)
{
    if (--gpus->users)
        return;
    jt_amd_close(&gpus->amd);
    gpus->amd = (struct jt_amd){ 0 };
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

/* AMD's GPUs, then NVIDIA's. */
size_t jt_gpus_found(struct jt_gpus *gpus)
{
    return gpus->amd.count + (gpus->nvml ? jt_nvml_count(gpus->nvml) : 0);
}

static struct jt_gpu *gpu_at(struct jt_gpus *gpus, size_t place)
{
    bool in_order;
    return place < gpus->amd.count ? &gpus->amd.items[place].gpu
                                   : jt_nvml_gpu(gpus->nvml, place - gpus->amd.count, &in_order);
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

struct jt_gpu *jt_gpus_find(struct jt_gpus *gpus, const char *name, int64_t now)
{
    int64_t index = jt_parse_count(name);
    bool in_order = false;
    if (jt_known(index) && !gpus->nvidia_first)
        return index < (int64_t)gpus->amd.count ? &gpus->amd.items[index].gpu : NULL;
    struct jt_gpu *gpu = jt_known(index) ? NULL : find_by_name(gpus, name, gpus->amd.count, false);
    if (gpu || jt_text_after(name, "/dev/dri/"))
        return gpu;
    int state = need_nvml(gpus, now, true);
    if (state < 0)
        return NULL;
    if (!jt_known(index))
        return find_by_name(gpus, name, jt_gpus_found(gpus), !state);
    gpu = state ? NULL : jt_nvml_gpu(gpus->nvml, (size_t)index, &in_order);
    return in_order ? gpu : NULL;
}

int64_t jt_gpus_count(struct jt_gpus *gpus, int64_t now)
{
    if (!gpus->nvidia_first)
        return (int64_t)gpus->amd.count;
    return need_nvml(gpus, now, false) ? JT_UNKNOWN : (int64_t)jt_nvml_count(gpus->nvml);
}

void jt_gpus_search(struct jt_gpus *gpus, int change)
{
    gpus->searchers += change;
    if (gpus->nvml)
        jt_nvml_search(gpus->nvml, change);
}

static bool is_assigned(const struct jt_gpu *gpu)
{
    const struct jt_gpu_holder *holder = gpu->holders;
    while (holder && !holder->assigned)
        holder = holder->next;
    return holder;
}

struct jt_gpu *jt_gpus_next_used(struct jt_gpus *gpus, size_t *place, const struct jt_pids *pids, int64_t now)
{
    if (!*place && gpus->nvidia_first)
        need_nvml(gpus, now, false);
    while (*place < jt_gpus_found(gpus)) {
        struct jt_gpu *gpu = gpu_at(gpus, (*place)++);
        if (gpu && !is_assigned(gpu) &&
            (gpu->nvidia ? jt_nvml_is_used_by(gpus->nvml, gpu, pids)
                         : jt_amd_is_used_by(&gpus->amd, gpu, pids, now)))
            return gpu;
    }
    return NULL;
}

static bool is_held(const struct jt_amd_socket *socket)
{
    for (int p = 0; p < JT_AMD_PARTITIONS; p++)
        if (socket->gpus[p] && socket->gpus[p]->holders)
            return true;
    return false;
}

static void read_socket(struct jt_gpus *gpus, struct jt_amd_socket *socket, int64_t now, int64_t age)
{
    if (!jt_known(socket->read_at) || now - socket->read_at >= age)
        jt_amd_socket_read(socket, now, JT_LONGEST_STEP(gpus->settings->number[JT_SET_INTERVAL]));
}

void jt_gpus_read(struct jt_gpus *gpus, struct jt_gpu *gpu, int64_t now)
{
    if (gpu->nvidia)
        jt_nvml_update(gpus->nvml, gpu);
    else
        read_socket(gpus, &gpus->amd.sockets[gpu->card], now, JT_FRESH);
}

void jt_gpus_hold(struct jt_gpus *gpus, struct jt_gpu *gpu, struct jt_gpu_holder *holder, int64_t now)
{
    struct jt_gpu_holder **end = &gpu->holders;
    if (gpu->nvidia)
        jt_nvml_watch(gpus->nvml, gpu, 1);
    jt_gpus_read(gpus, gpu, now);
    if (!gpu->holders)
        gpu->energy_given = gpu->meters[JT_ENERGY];
    while (*end)
        end = &(*end)->next;
    holder->next = NULL;
    *end = holder;
}

void jt_gpus_release(struct jt_gpus *gpus, struct jt_gpu *gpu, struct jt_gpu_holder *holder)
{
    struct jt_gpu_holder **link = &gpu->holders;
    while (*link != holder)
        link = &(*link)->next;
    *link = holder->next;
    if (gpu->nvidia)
        jt_nvml_watch(gpus->nvml, gpu, -1);
    else if (!is_held(&gpus->amd.sockets[gpu->card]))
        gpus->amd.sockets[gpu->card].read_at = JT_UNKNOWN;
}

int64_t jt_gpus_memory_of(struct jt_gpus *gpus, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now)
{
    if (!gpu->nvidia)
        return jt_amd_memory_of(&gpus->amd, gpu, pids, now);
    return jt_nvml_memory_of(gpus->nvml, gpu, pids, gpu->holders->assigned && !gpu->holders->next);
}

int64_t jt_gpus_poll(struct jt_gpus *gpus, int64_t now)
{
    int64_t next = JT_UNKNOWN;
    for (size_t i = 0; i < gpus->amd.socket_count; i++) {
        struct jt_amd_socket *socket = &gpus->amd.sockets[i];
        if (!socket->sampled || !is_held(socket))
            continue;
        read_socket(gpus, socket, now, JT_SECOND - JT_FRESH);
        next = jt_min(next, jt_max(jt_or(socket->read_at, now) + JT_SECOND, socket->retry.at));
    }
    return next;
}
