/* The node's networks. RDMA bypasses the counters of a network interface, so each kind of adapter has its own. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "collector/device/sampler.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

enum { PORT_ACTIVE = 4, TYPE_ETHERNET = 1 };

struct link_files {
    int64_t unit;
    const char *names[4]; /* received and sent, and maybe another such pair to add */
};

static const struct link_files of_interface = { 1, { "statistics/rx_bytes", "statistics/tx_bytes" } };
/* All that crosses the cable, the frames of the adapter's network interface too. */
static const struct link_files of_slingshot = {
    1, { "device/telemetry/hni_sts_rx_ok_octets", "device/telemetry/hni_sts_tx_ok_octets" }
};
/* The first that a port has is used. */
static const struct link_files of_ports[] = {
    { 1, { "hw_counters/rx_bytes", "hw_counters/tx_bytes" } }, /* Broadcom, and Amazon's EFA */
    { 1,                                                       /* Pensando */
      { "hw_counters/rx_rdma_ucast_bytes", "hw_counters/tx_rdma_ucast_bytes", "hw_counters/rx_rdma_mcast_bytes",
        "hw_counters/tx_rdma_mcast_bytes" } },
    { 1, /* Intel */
      { "hw_counters/ip4InOctets", "hw_counters/ip4OutOctets", "hw_counters/ip6InOctets",
        "hw_counters/ip6OutOctets" } },
    /* InfiniBand's standard counters are in words of four bytes, whatever the link's width. */
    { 4, { "counters/port_rcv_data", "counters/port_xmit_data" } },
};

static bool has(const char *directory, const char *name)
{
    jt_autofree char *path = jt_format("%s/%s", directory, name);
    return access(path, F_OK) == 0;
}

/* Returns whether the directory has those files. sampler may be NULL, to find out only that. */
static bool add_link(struct jt_sampler *sampler, const char *directory, const struct link_files *files)
{
    if (!has(directory, files->names[0]))
        return false;
    for (size_t i = 0; sampler && i < JT_COUNT(files->names) && files->names[i]; i++)
        jt_sampler_file(sampler, jt_format("%s/%s", directory, files->names[i]))->rule =
            (struct jt_device_channel_rule){ i % 2 ? JT_OUT : JT_IN, files->unit,
                                             .most_per_second = JT_MOST_BYTES };
    return true;
}

/* Returns false if an active port has no counters that we know. */
static bool add_ports(struct jt_sampler *sampler, const char *adapter)
{
    jt_autofree char *directory = jt_format("%s/ports", adapter);
    jt_auto(jt_strings) ports = { 0 };
    bool all = true;
    jt_dir_list(AT_FDCWD, directory, true, &ports);
    for (size_t i = 0; i < ports.count; i++) {
        jt_autofree char *port = jt_format("%s/%s", directory, ports.items[i]);
        jt_autofree char *state = jt_format("%s/state", port);
        bool done = jt_file_number(AT_FDCWD, state) != PORT_ACTIVE;
        for (size_t kind = 0; !done && kind < JT_COUNT(of_ports); kind++)
            done = add_link(sampler, port, &of_ports[kind]);
        all &= done;
    }
    return all || !has(adapter, "device"); /* RDMA in software goes through a network interface */
}

static bool add_slingshot(struct jt_sampler *sampler, const char *adapter)
{
    return add_link(sampler, adapter, &of_slingshot);
}

/* Fails if an adapter's traffic cannot be counted. No network is measured then, since the rest would pass for all
 * of the job's traffic. sampler may be NULL, as for add_link. */
static int add_rdma(struct jt_sampler *sampler, const char *sysfs, struct jt_error *err)
{
    static const struct {
        const char *name;
        bool (*add)(struct jt_sampler *sampler, const char *adapter);
    } classes[] = { { "infiniband", add_ports }, { "cxi", add_slingshot } };
    for (size_t c = 0; c < JT_COUNT(classes); c++) {
        jt_autofree char *class = jt_format("%s/class/%s", sysfs, classes[c].name);
        jt_auto(jt_strings) adapters = { 0 };
        jt_dir_list(AT_FDCWD, class, true, &adapters);
        for (size_t i = 0; i < adapters.count; i++) {
            jt_autofree char *adapter = jt_format("%s/%s", class, adapters.items[i]);
            if (!classes[c].add(sampler, adapter))
                return jt_fail(err, ENOTSUP, "%s has no known counters, so a total would lack its RDMA", adapter);
        }
    }
    return 0;
}

static int find_rdma(struct jt_sampler *sampler, struct jt_error *err)
{
    const char *sysfs = sampler->settings->text[JT_SET_SYSFS_ROOT];
    int result = add_rdma(sampler, sysfs, err);
    jt_sampler_sweep(sampler);
    if (result == 0 && !sampler->count)
        return jt_fail(err, ENOENT, "no active port in %s/class/infiniband, and no adapter in class/cxi", sysfs);
    return result;
}

/* Bonds, bridges and VLANs repeat the traffic of the adapters beneath them, and have no `device`. A container has
 * no adapter, only its end of a virtual cable. */
static bool add_interfaces(struct jt_sampler *sampler, const char *class, const struct jt_strings *names, bool real)
{
    bool any = false;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        jt_autofree char *directory = jt_format("%s/%s", class, name);
        jt_autofree char *type = jt_format("%s/type", directory);
        bool wanted = real ? has(directory, "device") : jt_text_after(name, "eth") && !strchr(name, '.');
        if (!wanted || jt_file_number(AT_FDCWD, type) != TYPE_ETHERNET)
            continue;
        any = true;
        if (!add_slingshot(NULL, directory))
            add_link(sampler, directory, &of_interface);
    }
    return any;
}

static int find_ethernet(struct jt_sampler *sampler, struct jt_error *err)
{
    const char *sysfs = sampler->settings->text[JT_SET_SYSFS_ROOT];
    if (add_rdma(NULL, sysfs, err) < 0)
        return -1;
    jt_autofree char *class = jt_format("%s/class/net", sysfs);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(AT_FDCWD, class, true, &names);
    if (!add_interfaces(sampler, class, &names, true))
        add_interfaces(sampler, class, &names, false);
    jt_sampler_sweep(sampler);
    return sampler->count ? 0 : jt_fail(err, ENOENT, "no adapter in %s", class);
}

#define NETWORK(title, number, finder) \
    { \
        .name = (title), .measures = "bytes received and sent", .metrics = { JT_NODE_RECEIVED, JT_NODE_SENT }, \
        .device = (number), .per_unit = 1, .find = (finder), .read = jt_sampler_read_numbers \
    }
const struct jt_sampler_kind jt_infiniband = NETWORK("Slingshot, RoCE or InfiniBand", JT_INFINIBAND, find_rdma);
const struct jt_sampler_kind jt_ethernet = NETWORK("Ethernet", JT_ETHERNET, find_ethernet);
