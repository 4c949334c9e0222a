#include "collector/device/amd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "collector/device/amd_metrics.h"
#include "collector/device/amd_models.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"

enum { TABLE, FIRST_DIE_TABLE, BUSY, MEMORY_BUSY, POWER, SOCKET_FILES };

struct amd_socket {
    struct jt_gpu *gpus[JT_AMD_PARTITIONS]; /* by partition; NULL for one that is hidden from us */
    int partitions, dies_each;
    const struct jt_amd_model *model;
    struct jt_kept_file files[SOCKET_FILES];

    struct jt_amd_metrics last;
    int64_t read_at; /* monotonic; unknown if the next reading is a first one */
    bool sampled;    /* something was read as of an instant, so it should be read often */
    struct jt_retry retry;
    int64_t microjoules;
};

struct jt_amd {
    struct amd_gpu {
        struct jt_gpu gpu; /* its `card` is a place in `sockets` */
        int64_t place, dies;
        const struct jt_amd_model *model;
    } * items; /* in PCI order: item i is the GPU of index i */
    size_t count;
    struct amd_socket *sockets;
    size_t socket_count;
    int processes_fd;
    struct jt_pids processes; /* that have the driver open */
    int64_t listed_at, longest_step;
};

#define ENERGY_PER_JOULE 65536
#define LONGEST_SUM (11 * JT_HOUR) /* at full load, a sum of 32 bits comes round in 11.9 h */

/* Two tables, and the time between them. */
struct span {
    const struct jt_amd_metrics *before, *after;
    int64_t ms, ticks; /* ticks is unknown if the sums cannot be compared */
    int64_t instant_ms;
};

/* NULL if no monitor has it. The present power is preferred to the average. */
static char *find_power(const char *directory)
{
    jt_autofree char *monitors = jt_format("%s/hwmon", directory);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(AT_FDCWD, monitors, true, &names);
    for (size_t i = 0; i < 2 * names.count; i++) {
        char *path = jt_format("%s/%s/power1_%s", monitors, names.items[i / 2], i % 2 ? "average" : "input");
        if (access(path, R_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

/* The table of the driver's device before this one, or NULL. That list is whole even in a container. */
static char *find_previous_table(const char *sysfs_root, const char *address)
{
    jt_autofree char *driver = jt_format("%s/bus/pci/drivers/amdgpu", sysfs_root);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(AT_FDCWD, driver, false, &names);
    for (size_t i = 1; i < names.count; i++)
        if (strcmp(names.items[i], address) == 0)
            return jt_format("%s/%s/gpu_metrics", driver, names.items[i - 1]);
    return NULL;
}

static void open_socket(struct amd_socket *socket, const char *sysfs_root, const char *address)
{
    jt_autofree char *directory = jt_format("%s/bus/pci/devices/%s", sysfs_root, address);
    jt_autofree char *mode_file = jt_format("%s/current_compute_partition", directory);
    char mode[16];
    jt_file_peek(AT_FDCWD, mode_file, mode, sizeof mode);
    /* The modes SPX, DPX, TPX and QPX have one to four partitions, and CPX has one for each die. */
    static const char modes[] = "SDTQ";
    const char *found = *mode ? strchr(modes, *mode) : NULL;
    socket->partitions = found ? (int)(found - modes) + 1 : 1;
    if (*mode == 'C')
        socket->partitions = socket->model->dies;
    /* In a container, some partitions may be hidden. */
    for (int p = socket->partitions; p < JT_AMD_PARTITIONS; p++)
        if (socket->gpus[p])
            socket->partitions = p + 1;
    socket->files[TABLE] = jt_kept_file(jt_format("%s/gpu_metrics", directory));
    socket->files[FIRST_DIE_TABLE] =
        jt_kept_file(socket->model->paired ? find_previous_table(sysfs_root, address) : NULL);
    socket->files[BUSY] = jt_kept_file(jt_format("%s/gpu_busy_percent", directory));
    socket->files[MEMORY_BUSY] = jt_kept_file(jt_format("%s/mem_busy_percent", directory));
    socket->files[POWER] = jt_kept_file(find_power(directory));
    socket->read_at = JT_UNKNOWN;
}

static void read_table(struct jt_kept_file *file, struct jt_amd_metrics *m)
{
    unsigned char bytes[4096];
    jt_amd_metrics_parse(bytes, (size_t)jt_max(jt_kept_file_peek(file, bytes, sizeof bytes), 0), m);
}

/* The table, with the text files where it has nothing. False if there is neither load nor power. */
static bool read_metrics(struct amd_socket *socket, struct jt_amd_metrics *m, int64_t *microwatts)
{
    read_table(&socket->files[TABLE], m);
    /* The driver gives zeros for the second die of a module, which follows the first on the bus. */
    if (socket->model->paired && !m->watts && !m->energy) {
        struct jt_amd_metrics first;
        read_table(&socket->files[FIRST_DIE_TABLE], &first);
        m->watts = first.watts;
        m->energy = first.energy;
    }
    /* Firmware without a counter may leave it at zero. */
    if (!m->energy || (m->version == 3 && !socket->model->counts_energy))
        m->energy = JT_UNKNOWN;
    if (!m->busy_sum && m->version == 3)
        m->busy_sum = m->memory_sum = JT_UNKNOWN;
    if (!jt_known(m->busy_sum) && !jt_known(m->busy_percent)) {
        m->busy_percent = jt_kept_file_number(&socket->files[BUSY]);
        m->memory_percent = jt_kept_file_number(&socket->files[MEMORY_BUSY]);
    }
    *microwatts = jt_scale(m->watts, JT_MILLION, 1);
    if (!jt_known(m->energy) && !jt_known(m->watts))
        *microwatts = jt_kept_file_number(&socket->files[POWER]);
    if (!*microwatts || *microwatts > JT_MOST_GPU_WATTS * JT_MILLION)
        *microwatts = JT_UNKNOWN;
    return jt_known(m->busy_sum) || jt_known(m->busy_percent) || jt_known(m->energy) || jt_known(*microwatts);
}

/* It wraps at 32 bits even for the wider fields of later tables, since firmware may still fill them from 32. */
static int64_t growth(int64_t before, int64_t after)
{
    return jt_known(before) && jt_known(after) ? (int64_t)(uint32_t)(after - before) : JT_UNKNOWN;
}

static int64_t ticks_between(const struct span *span)
{
    const struct jt_amd_metrics *a = span->before, *b = span->after;
    int64_t ticks = jt_known(b->ticks) ? growth(a->ticks, b->ticks) : span->ms;
    bool reset = (jt_known(b->energy) && b->energy < a->energy) || ticks > 2 * span->ms + JT_SECOND;
    return reset || span->ms > LONGEST_SUM ? JT_UNKNOWN : ticks;
}

/* The mean, in millionths, of a sum that gains `full` a tick at most. Beyond that, it was reset. */
static int64_t mean_of(const struct span *span, int64_t before, int64_t after, int64_t full)
{
    int64_t gain = growth(before, after);
    if (span->ticks <= 0 || gain > full * (span->ticks + span->ticks / 10 + 100))
        return JT_UNKNOWN;
    return jt_scale(gain, JT_MILLION, full * span->ticks);
}

/* The mean over a partition's dies. *summed says whether it comes from sums. */
static int64_t partition_load(const struct amd_socket *socket, const struct span *span, int p, bool *summed)
{
    bool one_row = span->after->version == 9;
    int row = one_row ? 0 : p, first = one_row ? p * socket->dies_each : 0;
    if (socket->dies_each < 1 || first + socket->dies_each > JT_AMD_DIES)
        return JT_UNKNOWN;
    int64_t total = 0;
    *summed = jt_known(span->after->die_sum[row][first]);
    for (int d = first; d < first + socket->dies_each; d++) {
        int64_t load = *summed ? mean_of(span, span->before->die_sum[row][d], span->after->die_sum[row][d], 100)
                               : jt_gpu_percent(span->after->die_percent[row][d]);
        if (!jt_known(load))
            return JT_UNKNOWN;
        total += load;
    }
    return jt_scale(total, 1, socket->dies_each);
}

/* The limits overlap, so the longest is taken. Some firmware copies the tick count into one. */
static int64_t throttled_share(const struct span *span)
{
    int64_t share = JT_UNKNOWN;
    for (int i = 0; i < JT_AMD_RESIDENCIES; i++)
        if (span->after->residency[i] != span->after->ticks)
            share = jt_max(share, mean_of(span, span->before->residency[i], span->after->residency[i], 1));
    return share;
}

static void add_load(struct amd_socket *socket, const struct span *span, int p)
{
    const struct jt_amd_metrics *a = span->before, *b = span->after;
    struct jt_meter *meters = socket->gpus[p]->meters;
    bool summed = jt_known(b->busy_sum);
    int64_t busy, memory = JT_UNKNOWN; /* memory traffic is the socket's, and says nothing about a partition */
    if (socket->partitions > 1) {
        busy = partition_load(socket, span, p, &summed);
    } else {
        busy = summed ? mean_of(span, a->busy_sum, b->busy_sum, 100) : jt_gpu_percent(b->busy_percent);
        memory = jt_known(b->memory_sum) ? mean_of(span, a->memory_sum, b->memory_sum, 100)
                                         : jt_gpu_percent(b->memory_percent);
    }
    socket->sampled |= !summed && jt_known(busy);
    int64_t watched = summed ? span->ms : span->instant_ms;
    if (!jt_known(busy) || !watched)
        return;
    jt_gpu_weigh(&meters[JT_WATCHED], watched, JT_MILLION);
    jt_gpu_weigh(&meters[JT_BUSY], watched, busy);
    jt_gpu_weigh(&meters[JT_MEMORY_BUSY], watched, memory);
    jt_gpu_weigh(&meters[JT_THROTTLED], watched, throttled_share(span));
}

/* Each partition, or die of a module, gets an equal part, so that together they have the energy once. */
static void add_energy(struct amd_socket *socket, const struct span *span, int64_t microwatts)
{
    struct jt_counter counter = { .last = jt_or(span->before->energy, 0), .set = jt_known(span->before->energy) };
    int64_t step =
        jt_counter_step(&counter, span->after->energy, 0, JT_MOST_GPU_WATTS * ENERGY_PER_JOULE, span->ms);
    int64_t gain = jt_scale(step, JT_MILLION, ENERGY_PER_JOULE);
    if (!jt_known(span->after->energy)) {
        gain = jt_scale(microwatts, span->instant_ms, JT_SECOND);
        socket->sampled |= jt_known(microwatts);
    }
    if (!jt_known(gain) || !span->ms)
        return;
    int64_t parts = socket->model->paired ? 2 : socket->partitions;
    int64_t unit = 1000 * parts, given = socket->microjoules / unit;
    socket->microjoules += gain;
    for (int p = 0; p < JT_AMD_PARTITIONS; p++)
        if (socket->gpus[p])
            jt_meter_add(&socket->gpus[p]->meters[JT_ENERGY], socket->microjoules / unit - given);
}

/* Does nothing if the last reading is younger than `age`. */
static void read_socket(struct amd_socket *socket, int64_t now, int64_t age, int64_t longest_step)
{
    struct jt_amd_metrics metrics;
    int64_t microwatts;
    if (now < socket->retry.at || (jt_known(socket->read_at) && now - socket->read_at < age))
        return;
    if (!read_metrics(socket, &metrics, &microwatts)) {
        jt_retry_later(&socket->retry, now);
        return;
    }
    struct span span = { .before = jt_known(socket->read_at) ? &socket->last : &metrics,
                         .after = &metrics,
                         .ms = now - jt_or(socket->read_at, now) };
    span.ticks = ticks_between(&span);
    span.instant_ms = jt_min(span.ms, socket->retry.pause ? JT_SECOND : longest_step);
    socket->retry = (struct jt_retry){ 0 };
    socket->sampled = false;
    for (int p = 0; p < JT_AMD_PARTITIONS; p++)
        if (socket->gpus[p])
            add_load(socket, &span, p);
    add_energy(socket, &span, microwatts);
    socket->last = metrics;
    socket->read_at = now;
}

static void describe_socket(struct amd_socket *socket, int partition, struct jt_buffer *text)
{
    struct jt_amd_metrics m;
    int64_t microwatts;
    read_metrics(socket, &m, &microwatts);
    bool summed = jt_known(m.busy_sum), sampled = jt_known(jt_gpu_percent(m.busy_percent));
    if (socket->partitions > 1) {
        summed = false;
        sampled = jt_known(partition_load(socket, &(struct span){ &m, &m }, partition, &summed));
        jt_buffer_printf(text, "partition %d of %d; ", partition + 1, socket->partitions);
    }
    if (m.version)
        jt_buffer_printf(text, "gpu_metrics 1.%d; ", m.version);
    else
        jt_buffer_puts(text, "no gpu_metrics of a known version; ");
    const char *load = sampled ? "sampled" : "not measured";
    const char *power = jt_known(microwatts) ? "from power" : "not measured";
    jt_buffer_printf(text, "utilization %s; energy %s", summed ? "accumulated" : load,
                     jt_known(m.energy) ? "counted" : power);
    if (socket->model->paired)
        jt_buffer_puts(text, ", as half of its module's");
}

enum { AMD = 0x1002 };

static void name_gpu(struct amd_gpu *item, const char *properties)
{
    struct jt_gpu *gpu = &item->gpu;
    const char *unique = strstr(properties, "\nunique_id ");
    int64_t minor = jt_keyed_number(properties, "drm_render_minor ");
    gpu->apu = item->model->apu;
    gpu->part = item->place & 7; /* the low three bits number a partition, not a PCI function */
    snprintf(gpu->address, sizeof gpu->address, "%04x:%02x:%02x.0", (unsigned)(item->place >> 16),
             (unsigned)(item->place >> 8 & 0xff), (unsigned)(item->place >> 3 & 31));
    snprintf(gpu->type, sizeof gpu->type, "%s", item->model->type);
    if (minor > 0)
        snprintf(gpu->file, sizeof gpu->file, "/dev/dri/renderD%d", (int)minor);
    if (unique)
        snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%016llx", strtoull(strchr(unique, ' '), NULL, 10));
}

static void add_node(struct jt_amd *amd, int nodes, const char *name)
{
    char properties[4096];
    int dir = jt_dir_open(nodes, name);
    jt_file_peek(dir, "properties", properties, sizeof properties);
    int64_t location = jt_keyed_number(properties, "location_id ");
    int64_t domain = jt_or(jt_keyed_number(properties, "domain "), 0) & 0xffffff;
    if (jt_keyed_number(properties, "simd_count ") > 0 && jt_keyed_number(properties, "vendor_id ") == AMD &&
        location >= 0) {
        struct amd_gpu *item = JT_PUSH(amd->items, amd->count);
        *item = (struct amd_gpu){ .gpu.kfd_id = jt_file_number(dir, "gpu_id"),
                                  .place = domain << 16 | (location & 0xffff),
                                  .model = jt_amd_model(jt_keyed_number(properties, "device_id ")),
                                  .dies = jt_or(jt_keyed_number(properties, "num_xcc "), 0) };
        name_gpu(item, properties);
        jt_file_peek(dir, "mem_banks/0/properties", properties, sizeof properties);
        item->gpu.memory_bytes = jt_or(jt_keyed_number(properties, "size_in_bytes "), 0);
    }
    jt_close(dir);
}

static int by_place(const void *a, const void *b)
{
    return jt_compare(((const struct amd_gpu *)a)->place, ((const struct amd_gpu *)b)->place);
}

static void find_gpus(struct jt_amd *amd, const char *sysfs_root)
{
    jt_autofree char *path = jt_format("%s/class/kfd/kfd/topology/nodes", sysfs_root);
    int nodes = jt_dir_open(AT_FDCWD, path);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(nodes, ".", true, &names);
    for (size_t i = 0; i < names.count; i++)
        add_node(amd, nodes, names.items[i]);
    JT_SORT(amd->items, amd->count, by_place);
    jt_close(nodes);
}

bool jt_amd_has_apu(const char *sysfs_root)
{
    struct jt_amd amd = { 0 };
    bool found = false;
    find_gpus(&amd, sysfs_root);
    for (size_t i = 0; i < amd.count; i++)
        found |= amd.items[i].gpu.apu;
    free(amd.items);
    return found;
}

/* The driver lists the host's process ids, which mean other processes in a container that has its own. */
static bool lists_our_pids(const char *directory)
{
    const ino_t first_namespace = 0xEFFFFFFC;
    struct statfs system;
    struct stat own;
    return statfs(directory, &system) < 0 || system.f_type != SYSFS_MAGIC || stat("/proc/self/ns/pid", &own) < 0 ||
           own.st_ino == first_namespace;
}

struct jt_amd *jt_amd_open(const char *sysfs_root, int64_t interval_ms)
{
    struct jt_amd *amd = jt_alloc(1, sizeof *amd);
    *amd = (struct jt_amd){ .listed_at = JT_UNKNOWN, .longest_step = JT_LONGEST_STEP(interval_ms) };
    find_gpus(amd, sysfs_root);
    for (size_t i = 0; i < amd->count;) {
        const struct amd_gpu *first = &amd->items[i];
        struct amd_socket *socket = JT_PUSH(amd->sockets, amd->socket_count);
        for (; i < amd->count && amd->items[i].place >> 3 == first->place >> 3; i++) {
            amd->items[i].gpu.card = (unsigned)amd->socket_count - 1;
            socket->gpus[amd->items[i].gpu.part] = &amd->items[i].gpu;
        }
        socket->model = first->model;
        socket->dies_each = (int)jt_min(first->dies, JT_AMD_DIES);
        open_socket(socket, sysfs_root, first->gpu.address);
    }
    jt_autofree char *path = jt_format("%s/class/kfd/kfd/proc", sysfs_root);
    amd->processes_fd = amd->count && lists_our_pids(path) ? jt_dir_open(AT_FDCWD, path) : -1;
    return amd;
}

void jt_amd_close(struct jt_amd *amd)
{
    for (size_t i = 0; i < amd->socket_count; i++)
        for (int file = 0; file < SOCKET_FILES; file++)
            jt_kept_file_free(&amd->sockets[i].files[file]);
    jt_close(amd->processes_fd);
    jt_pids_free(&amd->processes);
    free(amd->sockets);
    free(amd->items);
    free(amd);
}

size_t jt_amd_count(const struct jt_amd *amd)
{
    return amd->count;
}

struct jt_gpu *jt_amd_gpu(struct jt_amd *amd, size_t index)
{
    return index < amd->count ? &amd->items[index].gpu : NULL;
}

void jt_amd_describe(const char *sysfs_root, struct jt_buffer *text)
{
    struct jt_amd *amd = jt_amd_open(sysfs_root, 0);
    jt_buffer_printf(text, "AMD GPUs: %zu\n", amd->count);
    for (size_t i = 0; i < amd->count; i++) {
        const struct jt_gpu *gpu = &amd->items[i].gpu;
        jt_buffer_printf(text, "  GPU %zu: %s %s; ", i, gpu->address, *gpu->type ? gpu->type : "of unknown type");
        describe_socket(&amd->sockets[gpu->card], (int)gpu->part, text);
        jt_buffer_puts(text, "\n");
    }
    jt_amd_close(amd);
}

static bool is_held(const struct amd_socket *socket)
{
    for (int p = 0; p < JT_AMD_PARTITIONS; p++)
        if (socket->gpus[p] && socket->gpus[p]->holders)
            return true;
    return false;
}

void jt_amd_update(struct jt_amd *amd, const struct jt_gpu *gpu, int64_t now)
{
    read_socket(&amd->sockets[gpu->card], now, JT_FRESH, amd->longest_step);
}

void jt_amd_released(struct jt_amd *amd, const struct jt_gpu *gpu)
{
    if (!is_held(&amd->sockets[gpu->card]))
        amd->sockets[gpu->card].read_at = JT_UNKNOWN;
}

int64_t jt_amd_poll(struct jt_amd *amd, int64_t now)
{
    int64_t next = JT_UNKNOWN;
    for (size_t i = 0; i < amd->socket_count; i++) {
        struct amd_socket *socket = &amd->sockets[i];
        if (!socket->sampled || !is_held(socket))
            continue;
        read_socket(socket, now, JT_SECOND - JT_FRESH, amd->longest_step);
        next = jt_min(next, jt_max(jt_or(socket->read_at, now) + JT_SECOND, socket->retry.at));
    }
    return next;
}

static bool has_driver_open(struct jt_amd *amd, pid_t pid, int64_t now)
{
    if (!jt_known(amd->listed_at) || now - amd->listed_at >= JT_FRESH) {
        jt_pids_free(&amd->processes);
        jt_pids_list(&amd->processes, amd->processes_fd, ".");
        amd->listed_at = now;
    }
    return jt_pids_have(&amd->processes, pid);
}

int64_t jt_amd_memory_of(struct jt_amd *amd, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now)
{
    if (amd->processes_fd < 0 || !pids->count)
        return JT_UNKNOWN;
    int64_t bytes = 0;
    for (size_t i = 0; i < pids->count; i++) {
        char path[64];
        if (!has_driver_open(amd, pids->items[i], now))
            continue;
        snprintf(path, sizeof path, "%d/vram_%" PRId64, pids->items[i], gpu->kfd_id);
        bytes = jt_add(bytes, jt_file_number(amd->processes_fd, path));
    }
    return bytes;
}

bool *jt_amd_used_by(struct jt_amd *amd, const struct jt_pids *pids, int64_t now)
{
    bool *used = jt_alloc(amd->count + 1, sizeof *used);
    for (size_t i = 0; amd->processes_fd >= 0 && i < pids->count; i++) {
        char path[NAME_MAX + 64];
        jt_auto(jt_strings) queues = { 0 };
        if (!has_driver_open(amd, pids->items[i], now))
            continue;
        snprintf(path, sizeof path, "%d/queues", pids->items[i]);
        jt_dir_list(amd->processes_fd, path, true, &queues);
        for (size_t q = 0; q < queues.count; q++) {
            snprintf(path, sizeof path, "%d/queues/%s/gpuid", pids->items[i], queues.items[q]);
            int64_t id = jt_file_number(amd->processes_fd, path);
            for (size_t g = 0; jt_known(id) && g < amd->count; g++)
                used[g] |= amd->items[g].gpu.kfd_id == id;
        }
    }
    return used;
}

void jt_amd_rocm_order(const char *sysfs_root, struct jt_strings *files)
{
    jt_autofree char *path = jt_format("%s/class/kfd/kfd/topology/nodes", sysfs_root);
    jt_auto(jt_strings) nodes = { 0 };
    jt_dir_list(AT_FDCWD, path, true, &nodes);
    for (size_t node = 0; node < nodes.count; node++) {
        jt_autofree char *name = jt_format("%s/%zu/properties", path, node);
        char text[4096];
        jt_file_peek(AT_FDCWD, name, text, sizeof text);
        int64_t minor = jt_or(jt_keyed_number(text, "drm_render_minor "), 0);
        if (jt_keyed_number(text, "simd_count ") > 0)
            jt_strings_push(files, jt_format("/dev/dri/renderD%" PRId64, minor));
    }
}
