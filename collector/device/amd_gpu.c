#include "collector/device/amd_gpu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

enum { AMD = 0x1002, MI300A = 0x74a0 };

static const struct model {
    int64_t id;
    const char *type;
    int dies;
} models[] = { { MI300A, "mi300a", 6 }, { 0x74a1, "mi300x", 8 }, { 0x74a2, "mi308x", 4 }, { 0x74a5, "mi325x", 8 },
               { 0x74a9, "mi300x", 8 }, { 0x740c, "mi250x", 1 }, { 0x740f, "mi210", 1 },  { 0, "", JT_AMD_DIES } };

static const struct model *model_of(int64_t device_id)
{
    const struct model *model = models;
    while (model->id && model->id != device_id)
        model++;
    return model;
}

static void name_gpu(struct jt_amd_gpu *item, const char *properties)
{
    struct jt_gpu *gpu = &item->gpu;
    const char *unique = strstr(properties, "\nunique_id ");
    int64_t minor = jt_keyed_number(properties, "drm_render_minor ");
    gpu->apu = item->device_id == MI300A;
    gpu->part = item->place & 7; /* the low three bits number a partition, not a PCI function */
    snprintf(gpu->address, sizeof gpu->address, "%04x:%02x:%02x.0", (unsigned)(item->place >> 16),
             (unsigned)(item->place >> 8 & 0xff), (unsigned)(item->place >> 3 & 31));
    snprintf(gpu->type, sizeof gpu->type, "%s", model_of(item->device_id)->type);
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
        struct jt_amd_gpu *item = JT_PUSH(amd->items, amd->count);
        *item = (struct jt_amd_gpu){ .kfd_id = jt_file_number(dir, "gpu_id"),
                                     .place = domain << 16 | (location & 0xffff),
                                     .device_id = jt_keyed_number(properties, "device_id "),
                                     .dies = jt_or(jt_keyed_number(properties, "num_xcc "), 0) };
        name_gpu(item, properties);
        jt_file_peek(dir, "mem_banks/0/properties", properties, sizeof properties);
        item->gpu.memory_bytes = jt_or(jt_keyed_number(properties, "size_in_bytes "), 0);
    }
    jt_close(dir);
}

static int by_place(const void *a, const void *b)
{
    return jt_compare(((const struct jt_amd_gpu *)a)->place, ((const struct jt_amd_gpu *)b)->place);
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

void jt_amd_open(struct jt_amd *amd, const char *sysfs_root)
{
    *amd = (struct jt_amd){ .listed_at = JT_UNKNOWN };
    find_gpus(amd, sysfs_root);
    for (size_t i = 0; i < amd->count;) {
        const struct jt_amd_gpu *first = &amd->items[i];
        const struct model *model = model_of(first->device_id);
        struct jt_amd_socket *socket = JT_PUSH(amd->sockets, amd->socket_count);
        for (; i < amd->count && amd->items[i].place >> 3 == first->place >> 3; i++) {
            amd->items[i].gpu.card = (unsigned)amd->socket_count - 1;
            socket->gpus[amd->items[i].gpu.part] = &amd->items[i].gpu;
        }
        socket->instinct = model->id;
        socket->dies_each = (int)jt_min(first->dies, JT_AMD_DIES);
        jt_amd_socket_open(socket, sysfs_root, first->gpu.address, model->dies);
    }
    jt_autofree char *path = jt_format("%s/class/kfd/kfd/proc", sysfs_root);
    amd->processes_fd = amd->count && lists_our_pids(path) ? jt_dir_open(AT_FDCWD, path) : -1;
}

void jt_amd_close(struct jt_amd *amd)
{
    for (size_t i = 0; i < amd->socket_count; i++)
        jt_amd_socket_close(&amd->sockets[i]);
    jt_close(amd->processes_fd);
    jt_pids_free(&amd->processes);
    free(amd->sockets);
    free(amd->items);
}

static void list_processes(struct jt_amd *amd, int64_t now)
{
    if (jt_known(amd->listed_at) && now - amd->listed_at < JT_FRESH)
        return;
    jt_pids_free(&amd->processes);
    jt_pids_list(&amd->processes, amd->processes_fd, ".");
    amd->listed_at = now;
}

static int64_t kfd_id_of(const struct jt_gpu *gpu)
{
    return ((const struct jt_amd_gpu *)gpu)->kfd_id;
}

int64_t jt_amd_memory_of(struct jt_amd *amd, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now)
{
    if (amd->processes_fd < 0 || !pids->count)
        return JT_UNKNOWN;
    int64_t bytes = 0;
    list_processes(amd, now);
    for (size_t i = 0; i < pids->count; i++) {
        char path[64];
        if (!jt_pids_have(&amd->processes, pids->items[i]))
            continue;
        snprintf(path, sizeof path, "%d/vram_%" PRId64, pids->items[i], kfd_id_of(gpu));
        bytes = jt_add(bytes, jt_file_number(amd->processes_fd, path));
    }
    return bytes;
}

bool jt_amd_is_used_by(struct jt_amd *amd, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now)
{
    bool used = false;
    list_processes(amd, now);
    for (size_t i = 0; i < pids->count && !used; i++) {
        char path[NAME_MAX + 64];
        jt_auto(jt_strings) queues = { 0 };
        if (!jt_pids_have(&amd->processes, pids->items[i]))
            continue;
        snprintf(path, sizeof path, "%d/queues", pids->items[i]);
        jt_dir_list(amd->processes_fd, path, true, &queues);
        for (size_t q = 0; q < queues.count && !used; q++) {
            snprintf(path, sizeof path, "%d/queues/%s/gpuid", pids->items[i], queues.items[q]);
            used = jt_known(kfd_id_of(gpu)) && jt_file_number(amd->processes_fd, path) == kfd_id_of(gpu);
        }
    }
    return used;
}
