/* The energy of CPU packages and DRAM. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "collector/device/amd.h"
#include "collector/device/sampler.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"

#define MOST_MICROWATTS (1000 * JT_MILLION)

static void add_zone(struct jt_sampler *sampler, const char *class, const char *zone)
{
    jt_autofree char *directory = jt_format("%s/%s", class, zone);
    char name[64];
    int dir = jt_dir_open(AT_FDCWD, directory);
    jt_file_peek(dir, "name", name, sizeof name);
    int64_t range = jt_file_number(dir, "max_energy_range_uj");
    /* The other zones lie inside these, or overlap them. */
    bool wanted = jt_text_after(name, "package-") || jt_text_after(name, "dram");
    if (wanted && range > 0 && faccessat(dir, "energy_uj", R_OK, AT_EACCESS) == 0) {
        jt_sampler_file(sampler, jt_format("%s/energy_uj", directory))->rule =
            (struct jt_device_channel_rule){ .unit = 1, .range = range, .most_per_second = MOST_MICROWATTS };
        int64_t gap = jt_max(jt_scale(range, JT_SECOND, 2 * MOST_MICROWATTS), JT_SECOND);
        sampler->longest_gap = sampler->longest_gap ? jt_min(sampler->longest_gap, gap) : gap;
    }
    jt_close(dir);
}

static int find(struct jt_sampler *sampler, struct jt_error *err)
{
    const char *root = sampler->settings->text[JT_SET_SYSFS_ROOT];
    jt_autofree char *class = jt_format("%s/class/powercap", root);
    jt_auto(jt_strings) zones = { 0 };
    jt_dir_list(AT_FDCWD, class, true, &zones);
    bool apu = zones.count && jt_amd_has_apu(root);
    for (size_t i = 0; i < zones.count && !apu; i++)
        if (jt_text_after(zones.items[i], "intel-rapl:"))
            add_zone(sampler, class, zones.items[i]);
    jt_sampler_sweep(sampler);
    if (apu)
        return jt_fail(err, ENOENT, "the APUs' own energy includes their CPU cores");
    return sampler->count ? 0 : jt_fail(err, ENOENT, "no readable package in %s; it takes root", class);
}

const struct jt_sampler_kind jt_rapl = { .name = "RAPL",
                                         .measures = "energy of CPU packages and DRAM",
                                         .metrics = { JT_NODE_ENERGY },
                                         .per_unit = 1000,
                                         .find = find,
                                         .read = jt_sampler_read_numbers };
