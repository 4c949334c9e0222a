/* InfiniBand ports and Ethernet adapters. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "collector/device/sampler.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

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
        .device = (number), .per_unit = 1, .find = (finder), .read = jt_sampler_read_numbers \
    }
const struct jt_sampler_kind jt_infiniband = NETWORK("InfiniBand", JT_INFINIBAND, find_infiniband);
const struct jt_sampler_kind jt_ethernet = NETWORK("Ethernet", JT_ETHERNET, find_ethernet);
