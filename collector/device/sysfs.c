/* The counters that sysfs keeps as one number to a file: InfiniBand ports, Ethernet adapters, and the energy of CPU
 * packages and DRAM. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "collector/device/amd.h"
#include "collector/device/sampler.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"

/* It fails only if none of the files can be read. */
static int read_numbers(struct jt_sampler *sampler, int64_t now, struct jt_error *err)
{
    int result = -1;
    for (size_t i = 0; i < sampler->count; i++) {
        struct jt_device_channel *channel = &sampler->channels[i];
        const struct jt_device_channel_rule *rule = &channel->rule;
        int64_t raw = jt_kept_file_number(&channel->file);
        if (jt_known(raw))
            result = 0;
        else
            jt_error_set_errno(err, "cannot read %s", channel->name);
        if (raw == UINT32_MAX && !rule->range)
            continue; /* a 32-bit counter that sticks at its top says nothing, rather than "no traffic" */
        int64_t step =
            jt_counter_step(channel->counters, raw, rule->range, rule->most_per_second / rule->unit, now);
        jt_meter_add(&sampler->meters[rule->meter], jt_scale(step, rule->unit, 1));
    }
    return result;
}

enum { PORT_ACTIVE = 4, TYPE_ETHERNET = 1 };

static void add_link(struct jt_sampler *sampler, const char *directory, const char *in, const char *out,
                     int64_t unit)
{
    for (int meter = JT_IN; meter <= JT_OUT; meter++)
        jt_sampler_file(sampler, jt_format("%s/%s", directory, meter == JT_IN ? in : out))->rule =
            (struct jt_device_channel_rule){ .meter = meter, .unit = unit, .most_per_second = JT_MOST_BYTES };
}

static void add_ports(struct jt_sampler *sampler, const char *class, const char *adapter)
{
    jt_autofree char *directory = jt_format("%s/%s/ports", class, adapter);
    jt_auto(jt_strings) ports = { 0 };
    jt_dir_list(AT_FDCWD, directory, true, &ports);
    for (size_t i = 0; i < ports.count; i++) {
        jt_autofree char *port = jt_format("%s/%s", directory, ports.items[i]);
        int dir = jt_dir_open(AT_FDCWD, port);
        /* The counters are in words of four bytes, whatever the link's width. */
        if (jt_file_number(dir, "state") == PORT_ACTIVE && faccessat(dir, "counters", F_OK, 0) == 0)
            add_link(sampler, port, "counters/port_rcv_data", "counters/port_xmit_data", 4);
        jt_close(dir);
    }
}

static int find_infiniband(struct jt_sampler *sampler, struct jt_error *err)
{
    jt_autofree char *class = jt_format("%s/class/infiniband", sampler->settings->text[JT_SET_SYSFS_ROOT]);
    jt_auto(jt_strings) adapters = { 0 };
    jt_dir_list(AT_FDCWD, class, true, &adapters);
    for (size_t i = 0; i < adapters.count; i++)
        add_ports(sampler, class, adapters.items[i]);
    jt_sampler_sweep(sampler);
    return sampler->count ? 0 : jt_fail(err, ENOENT, "no active port in %s", class);
}

/* Bonds, bridges and VLANs repeat the traffic of the adapters beneath them, and have no `device`. A container has
 * no adapter, only its end of a virtual cable. */
static bool add_adapters(struct jt_sampler *sampler, const char *class, const struct jt_strings *names, bool real)
{
    bool any = false;
    for (size_t i = 0; i < names->count; i++) {
        jt_autofree char *directory = jt_format("%s/%s", class, names->items[i]);
        int dir = jt_dir_open(AT_FDCWD, directory);
        bool wanted = real ? faccessat(dir, "device", F_OK, 0) == 0
                           : jt_text_after(names->items[i], "eth") && !strchr(names->items[i], '.');
        if (wanted && jt_file_number(dir, "type") == TYPE_ETHERNET) {
            add_link(sampler, directory, "statistics/rx_bytes", "statistics/tx_bytes", 1);
            any = true;
        }
        jt_close(dir);
    }
    return any;
}

static int find_ethernet(struct jt_sampler *sampler, struct jt_error *err)
{
    jt_autofree char *class = jt_format("%s/class/net", sampler->settings->text[JT_SET_SYSFS_ROOT]);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(AT_FDCWD, class, true, &names);
    if (!add_adapters(sampler, class, &names, true))
        add_adapters(sampler, class, &names, false);
    jt_sampler_sweep(sampler);
    return sampler->count ? 0 : jt_fail(err, ENOENT, "no adapter in %s", class);
}

#define NETWORK(title, number, finder) \
    { \
        .name = (title), .measures = "bytes received and sent", .metrics = { JT_NODE_RECEIVED, JT_NODE_SENT }, \
        .device = (number), .per_unit = 1, .find = (finder), .read = read_numbers \
    }
const struct jt_sampler_kind jt_infiniband = NETWORK("InfiniBand", JT_INFINIBAND, find_infiniband);
const struct jt_sampler_kind jt_ethernet = NETWORK("Ethernet", JT_ETHERNET, find_ethernet);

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

static int find_rapl(struct jt_sampler *sampler, struct jt_error *err)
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
                                         .find = find_rapl,
                                         .read = read_numbers };
