#include "collector/amd_gpu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/number.h"

enum { AMD = 0x1002, MI300A = 0x74a0 };

static const char *type_of(int64_t device_id)
{
    static const struct {
        int64_t id;
        const char *type;
    } types[] = { { MI300A, "mi300a" }, { 0x74a1, "mi300x" }, { 0x74a2, "mi308x" },
                  { 0x74a5, "mi325x" }, { 0x740c, "mi250x" }, { 0x740f, "mi210" } };
    for (size_t i = 0; i < JT_COUNT(types); i++)
        if (types[i].id == device_id)
            return types[i].type;
    return NULL;
}

static void add_node(int nodes, const char *name, struct jt_amd_gpus *gpus)
{
    char properties[4096];
    int dir = jt_dir_open(nodes, name);
    jt_file_peek(dir, "properties", properties, sizeof properties);
    int64_t location = jt_keyed_number(properties, "location_id ");
    int64_t domain = jt_or(jt_keyed_number(properties, "domain "), 0) & 0xffffff;
    if (jt_keyed_number(properties, "simd_count ") > 0 && jt_keyed_number(properties, "vendor_id ") == AMD &&
        location >= 0) {
        struct jt_amd_gpu *gpu = JT_PUSH(gpus->items, gpus->count);
        int64_t device_id = jt_keyed_number(properties, "device_id ");
        *gpu = (struct jt_amd_gpu){ .type = type_of(device_id),
                                    .apu = device_id == MI300A,
                                    .kfd_id = jt_file_number(dir, "gpu_id"),
                                    .place = domain << 16 | (location & 0xffff) };
        /* The low three bits number a partition, not a PCI function. */
        snprintf(gpu->address, sizeof gpu->address, "%04x:%02x:%02x.0", (unsigned)domain,
                 (unsigned)(location >> 8 & 0xff), (unsigned)(location >> 3 & 31));
    }
    jt_close(dir);
}

static int by_place(const void *a, const void *b)
{
    return jt_compare(((const struct jt_amd_gpu *)a)->place, ((const struct jt_amd_gpu *)b)->place);
}

void jt_amd_gpus_find(const char *sysfs_root, struct jt_amd_gpus *gpus)
{
    char *path = jt_format("%s/class/kfd/kfd/topology/nodes", sysfs_root);
    int nodes = jt_dir_open(AT_FDCWD, path);
    struct jt_strings names = { 0 };
    jt_dir_list(nodes, ".", true, &names);
    for (size_t i = 0; i < names.count; i++)
        add_node(nodes, names.items[i], gpus);
    JT_SORT(gpus->items, gpus->count, by_place);
    for (size_t i = 1; i < gpus->count; i++)
        if (strcmp(gpus->items[i].address, gpus->items[i - 1].address) == 0)
            gpus->items[i].partition = gpus->items[i - 1].partition = true;
    jt_strings_free(&names);
    jt_close(nodes);
    free(path);
}

static int open_device(const char *sysfs_root, const struct jt_amd_gpu *gpu)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/bus/pci/devices/%s", sysfs_root, gpu->address);
    return gpu->partition ? -1 : jt_dir_open(AT_FDCWD, path);
}

int64_t jt_amd_gpu_busy_percent(const char *sysfs_root, const struct jt_amd_gpu *gpu)
{
    int dir = open_device(sysfs_root, gpu);
    int64_t percent = jt_file_number(dir, "gpu_busy_percent");
    jt_close(dir);
    return percent <= 100 ? percent : JT_UNKNOWN; /* all ones means that the firmware gave no value */
}

int64_t jt_amd_gpu_microwatts(const char *sysfs_root, const struct jt_amd_gpu *gpu)
{
    int dir = open_device(sysfs_root, gpu);
    struct jt_strings monitors = { 0 };
    int64_t power = JT_UNKNOWN;
    jt_dir_list(dir, "hwmon", true, &monitors);
    for (size_t i = 0; i < 2 * monitors.count && !jt_known(power); i++) {
        char path[NAME_MAX + 32];
        snprintf(path, sizeof path, "hwmon/%s/power1_%s", monitors.items[i / 2], i % 2 ? "average" : "input");
        power = jt_file_number(dir, path);
    }
    jt_strings_free(&monitors);
    jt_close(dir);
    return power < 10000 * JT_MILLION ? power : JT_UNKNOWN;
}

int64_t jt_amd_gpu_memory_of(const char *sysfs_root, const struct jt_amd_gpu *gpu, const struct jt_pids *pids)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/class/kfd/kfd/proc", sysfs_root);
    int dir = jt_dir_open(AT_FDCWD, path);
    int64_t bytes = dir < 0 || !pids->count ? JT_UNKNOWN : 0;
    for (size_t i = 0; dir >= 0 && i < pids->count; i++) {
        snprintf(path, sizeof path, "%d/vram_%" PRId64, pids->items[i], gpu->kfd_id);
        bytes = jt_add(bytes, jt_file_number(dir, path));
    }
    jt_close(dir);
    return bytes;
}
