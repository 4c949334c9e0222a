#include "collector/device/nvml_card.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "record/series.h"

enum { MIG_SLOTS_MAX = 64, PROCESSES_MAX = 65536 };

static int64_t amount(unsigned long long value)
{
    return value <= JT_VALUE_MAX ? (int64_t)value : JT_UNKNOWN;
}

/* The first word with a digit: "Tesla V100-SXM2-32GB" is a v100. */
static void set_type(struct jt_gpu *gpu, const char *name)
{
    const char *word = name + strcspn(name, "0123456789");
    while (word > name && isalnum((unsigned char)word[-1]))
        word--;
    for (size_t i = 0; i < sizeof gpu->type - 1 && isalnum((unsigned char)word[i]); i++)
        gpu->type[i] = (char)tolower((unsigned char)word[i]);
}

static void add_unit(struct jt_nvml_card *card, const struct jt_gpu *whole, void *handle, bool gpm)
{
    const struct jt_nvml_library *nvml = card->library;
    struct jt_nvml_unit *unit = JT_PUSH(card->units, card->count);
    struct jt_nvml_memory memory;
    *unit = (struct jt_nvml_unit){ .gpu = *whole, .handle = handle, .memory.used = JT_UNKNOWN, .size = 1 };
    unit->gpu.part = (unsigned)card->count - 1;
    if (!JT_NVML_OK(nvml, uuid, handle, unit->gpu.uuid, sizeof unit->gpu.uuid - 1))
        unit->gpu.uuid[0] = '\0';
    unit->gpu.memory_bytes = JT_NVML_OK(nvml, memory, handle, &memory) ? jt_or(amount(memory.total), 0) : 0;
    if (card->mig)
        unit->size = jt_max(unit->gpu.memory_bytes, 1);
    gpm &= !card->mig || JT_NVML_OK(nvml, mig_instance, handle, &unit->instance);
    for (int i = 0; gpm && i < 2; i++)
        if (!JT_NVML_OK(nvml, gpm_alloc, &unit->samples[i]))
            unit->samples[i] = NULL;
}

int jt_nvml_card_open(struct jt_nvml_card *card, const struct jt_nvml_library *nvml, unsigned index)
{
    *card = (struct jt_nvml_card){ .library = nvml };
    int status = JT_NVML_CALL(nvml, handle, index, &card->handle);
    if (status != JT_NVML_SUCCESS)
        return status;
    struct jt_gpu whole = { .nvidia = true, .card = index };
    struct jt_nvml_pci pci = { 0 };
    struct jt_gpm_support support = { .version = 1 };
    char name[97] = "";
    unsigned mode = 0, next_mode, slots = 0, minor;
    if (JT_NVML_OK(nvml, pci, card->handle, &pci))
        snprintf(whole.address, sizeof whole.address, "%04x:%02x:%02x.0", pci.domain, pci.bus & 255,
                 pci.device & 31);
    if (JT_NVML_OK(nvml, name, card->handle, name, sizeof name - 1))
        set_type(&whole, name);
    bool gpm = JT_NVML_OK(nvml, gpm_support, card->handle, &support) && support.supported;
    card->mig = JT_NVML_OK(nvml, mig_mode, card->handle, &mode, &next_mode) && mode == 1;
    if (!card->mig) {
        if (JT_NVML_OK(nvml, minor_number, card->handle, &minor))
            snprintf(whole.file, sizeof whole.file, "/dev/nvidia%u", minor);
        add_unit(card, &whole, card->handle, gpm);
    } else if (JT_NVML_OK(nvml, mig_slots, card->handle, &slots)) {
        void *instance;
        for (unsigned slot = 0; slot < slots && slot < MIG_SLOTS_MAX; slot++)
            if (JT_NVML_OK(nvml, mig_handle, card->handle, slot, &instance))
                add_unit(card, &whole, instance, gpm);
    }
    jt_nvml_card_restart(card);
    return JT_NVML_SUCCESS;
}

void jt_nvml_card_close(struct jt_nvml_card *card)
{
    for (size_t i = 0; i < card->count; i++) {
        for (int s = 0; s < 2; s++)
            if (card->units[i].samples[s] && card->library->gpm_free)
                card->library->gpm_free(card->units[i].samples[s]);
        free(card->units[i].memory.processes);
    }
    free(card->units);
}

void jt_nvml_card_restart(struct jt_nvml_card *card)
{
    card->energy.set = false;
    card->instant_read_at = JT_UNKNOWN;
    card->watched_ms = 0;
    for (size_t i = 0; i < card->count; i++)
        card->units[i].sampled_at = JT_UNKNOWN;
}

/* Instances share the card's energy in proportion to their memory, so that it counts once. */
static void add_energy(struct jt_nvml_card *card, int64_t microjoules)
{
    int64_t whole = 0, before = card->microjoules / 1000;
    if (!jt_known(microjoules))
        return;
    card->microjoules += microjoules;
    for (size_t i = 0; i < card->count; i++)
        whole = jt_add(whole, card->units[i].size);
    for (struct jt_nvml_unit *unit = card->units; unit < card->units + card->count; unit++)
        jt_meter_add(&unit->gpu.meters[JT_ENERGY],
                     jt_scale(card->microjoules / 1000, unit->size, whole) - jt_scale(before, unit->size, whole));
}

static bool read_energy(struct jt_nvml_card *card, int64_t now)
{
    unsigned long long millijoules;
    if (!JT_NVML_OK(card->library, energy, card->handle, &millijoules))
        return false;
    int64_t step = jt_counter_step(&card->energy, amount(millijoules), 0, JT_MOST_GPU_WATTS * 1000, now);
    add_energy(card, jt_scale(step, 1000, 1));
    card->counts_energy = true;
    return true;
}

static bool read_instant(struct jt_nvml_card *card, int64_t now)
{
    const struct jt_nvml_library *nvml = card->library;
    int64_t step = jt_min(now - jt_or(card->instant_read_at, now), JT_LONGEST_STEP(0));
    struct jt_nvml_utilization use;
    unsigned long long reasons;
    unsigned milliwatts;
    card->instant_read_at = now;
    bool power = !card->counts_energy && JT_NVML_OK(nvml, power, card->handle, &milliwatts) &&
                 milliwatts <= JT_MOST_GPU_WATTS * 1000;
    if (power && step)
        add_energy(card, milliwatts * step);
    if (card->mig || !JT_NVML_OK(nvml, utilization, card->handle, &use) || use.gpu > 100)
        return power;
    if (!step)
        return true;
    struct jt_meter *meters = card->units->gpu.meters;
    card->watched_ms += step;
    jt_gpu_weigh(&meters[JT_WATCHED], step, JT_MILLION);
    jt_gpu_weigh(&meters[JT_BUSY], step, jt_gpu_percent(use.gpu));
    jt_gpu_weigh(&meters[JT_MEMORY_BUSY], step, jt_gpu_percent(use.memory));
    if (JT_NVML_OK(nvml, throttles, card->handle, &reasons))
        jt_gpu_weigh(&meters[JT_THROTTLED], step, reasons & JT_NVML_THROTTLES ? JT_MILLION : 0);
    return true;
}

static int64_t share_of(const struct jt_gpm_metric *metric)
{
    bool good = metric->status == JT_NVML_SUCCESS && metric->value >= 0 && metric->value <= 110;
    return good ? (int64_t)(metric->value * 10000 + 0.5) : JT_UNKNOWN;
}

static void compare_samples(const struct jt_nvml_card *card, struct jt_nvml_unit *unit, int64_t now)
{
    static const struct {
        unsigned id;
        enum jt_gpu_meter meter;
    } wanted[] = { { JT_GPM_SM_ACTIVE, JT_SM_ACTIVE },
                   { JT_GPM_OCCUPANCY, JT_OCCUPANCY },
                   { JT_GPM_GRAPHICS, JT_BUSY }, /* these two only for an instance, which has no other source */
                   { JT_GPM_BANDWIDTH, JT_MEMORY_BUSY } };
    jt_autofree struct jt_gpm_query *query = jt_alloc(1, sizeof *query);
    query->version = 1;
    query->count = card->mig ? 4 : 2;
    query->first = unit->samples[0];
    query->second = unit->samples[1];
    for (unsigned i = 0; i < query->count; i++)
        query->metrics[i].id = wanted[i].id;
    if (!JT_NVML_OK(card->library, gpm_metrics, query) || (card->mig && !jt_known(share_of(&query->metrics[2]))))
        return;
    int64_t watched = card->mig ? now - unit->sampled_at : card->watched_ms;
    if (watched && card->mig)
        jt_gpu_weigh(&unit->gpu.meters[JT_WATCHED], watched, JT_MILLION);
    for (size_t i = 0; watched && i < JT_COUNT(wanted) && i < query->count; i++)
        jt_gpu_weigh(&unit->gpu.meters[wanted[i].meter], watched, share_of(&query->metrics[i]));
}

static bool read_gpm(const struct jt_nvml_card *card, struct jt_nvml_unit *unit, int64_t now)
{
    const struct jt_nvml_library *nvml = card->library;
    void *fresh = unit->samples[1];
    bool got = unit->samples[0] && fresh &&
               (card->mig ? JT_NVML_OK(nvml, gpm_mig_sample, card->handle, unit->instance, fresh)
                          : JT_NVML_OK(nvml, gpm_sample, card->handle, fresh));
    if (got && jt_known(unit->sampled_at))
        compare_samples(card, unit, now);
    unit->samples[1] = unit->samples[0];
    unit->samples[0] = fresh;
    unit->sampled_at = got ? now : JT_UNKNOWN;
    return got;
}

/* A process that both computes and draws is in both lists, with the same memory. */
static void add_process(struct jt_gpu_memory *memory, unsigned pid, unsigned long long bytes, size_t listed_before)
{
    for (size_t i = 0; i < listed_before; i++)
        if (memory->processes[i].pid == (pid_t)pid)
            return;
    *JT_PUSH(memory->processes, memory->count) = (struct jt_gpu_process){ (pid_t)pid, amount(bytes) };
}

static int add_list(const struct jt_nvml_library *nvml, struct jt_nvml_unit *unit, bool graphics, unsigned room)
{
    jt_autofree struct jt_nvml_process_v2 *list = jt_alloc(room, sizeof *list);
    jt_autofree struct jt_nvml_process *old_list = jt_alloc(room, sizeof *old_list);
    unsigned count = room;
    size_t before = unit->memory.count;
    int status = graphics ? JT_NVML_CALL(nvml, graphics_v2, unit->handle, &count, list)
                          : JT_NVML_CALL(nvml, processes_v2, unit->handle, &count, list);
    bool old = status == JT_NVML_NO_FUNCTION;
    if (old)
        status = graphics ? JT_NVML_CALL(nvml, graphics, unit->handle, &count, old_list)
                          : JT_NVML_CALL(nvml, processes, unit->handle, &count, old_list);
    for (unsigned i = 0; status == JT_NVML_SUCCESS && i < count && i < room; i++)
        add_process(&unit->memory, old ? old_list[i].pid : list[i].pid, old ? old_list[i].bytes : list[i].bytes,
                    before);
    return status;
}

static bool list_processes(const struct jt_nvml_library *nvml, struct jt_nvml_unit *unit, bool graphics)
{
    int status = JT_NVML_TOO_SMALL;
    for (unsigned room = 64; status == JT_NVML_TOO_SMALL && room <= PROCESSES_MAX; room *= 4)
        status = add_list(nvml, unit, graphics, room);
    return status == JT_NVML_SUCCESS;
}

static bool read_memory(const struct jt_nvml_library *nvml, struct jt_nvml_unit *unit, int64_t now)
{
    struct jt_gpu_memory *memory = &unit->memory;
    memory->count = 0;
    memory->read_at = now;
    bool whole = list_processes(nvml, unit, false);
    list_processes(nvml, unit, true); /* MIG instances and old cards have no such list */
    memory->used = 0;
    for (size_t i = 0; i < memory->count; i++) {
        whole &= jt_known(memory->processes[i].bytes);
        memory->used = jt_add(memory->used, memory->processes[i].bytes);
    }
    struct jt_nvml_memory_v2 info = { .version = JT_NVML_MEMORY_V2 };
    struct jt_nvml_memory old; /* its `used` includes the driver's reserve */
    if (JT_NVML_OK(nvml, memory_v2, unit->handle, &info))
        memory->used = amount(info.used);
    else if (!whole)
        memory->used = JT_NVML_OK(nvml, memory, unit->handle, &old) ? amount(old.used) : JT_UNKNOWN;
    return jt_known(memory->used);
}

bool jt_nvml_card_read(struct jt_nvml_card *card, int64_t now, bool full)
{
    bool any = full && read_energy(card, now);
    any |= read_instant(card, now);
    for (size_t i = 0; full && i < card->count; i++) {
        any |= read_gpm(card, &card->units[i], now);
        any |= read_memory(card->library, &card->units[i], now);
    }
    if (full)
        card->watched_ms = 0;
    return any;
}
