/* The channels of a sampler, and the kinds that only read kernel files: Lustre, NFS, InfiniBand, Ethernet and RAPL.
 */
#include "collector/device/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/device/amd.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

struct jt_device_channel *jt_sampler_channel(struct jt_sampler *sampler, const char *name)
{
    struct jt_device_channel *channel = NULL;
    for (size_t i = 0; i < sampler->count && !channel; i++)
        if (strcmp(sampler->channels[i].name, name) == 0)
            channel = &sampler->channels[i];
    if (!channel) {
        channel = JT_PUSH(sampler->channels, sampler->count);
        *channel = (struct jt_device_channel){ .name = jt_strdup(name), .file = jt_kept_file(NULL) };
    }
    channel->seen = true;
    return channel;
}

/* The channel that is this file. */
static struct jt_device_channel *file_channel(struct jt_sampler *sampler, char *owned_path)
{
    struct jt_device_channel *channel = jt_sampler_channel(sampler, owned_path);
    free(channel->file.path);
    channel->file.path = owned_path;
    return channel;
}

void jt_sampler_sweep(struct jt_sampler *sampler)
{
    size_t kept = 0;
    for (size_t i = 0; i < sampler->count; i++) {
        struct jt_device_channel channel = sampler->channels[i];
        if (channel.seen) {
            channel.seen = false;
            sampler->channels[kept++] = channel;
        } else {
            free(channel.name);
            jt_kept_file_free(&channel.file);
        }
    }
    sampler->count = kept;
}

/* The totals have 64 bits, and are in the order of the meters. */
static void count_totals(struct jt_sampler *sampler, struct jt_device_channel *channel, const int64_t *totals,
                         int64_t now)
{
    for (int i = 0; i < JT_SAMPLER_METERS; i++) {
        int64_t most = i == JT_OPERATIONS ? JT_MOST_OPERATIONS : JT_MOST_BYTES;
        jt_meter_add(&sampler->meters[i], jt_counter_step(&channel->counters[i], totals[i], 0, most, now));
    }
}

enum { SAMPLES = 1, SUM = 6 }; /* places in a line of Lustre's statistics */

static bool add_lustre_mounts(struct jt_sampler *sampler, const char *root, const char *below)
{
    jt_autofree char *directory = jt_format("%s/%s/lustre/llite", root, below);
    jt_auto(jt_strings) mounts = { 0 };
    bool any = false;
    jt_dir_list(AT_FDCWD, directory, true, &mounts);
    for (size_t i = 0; i < mounts.count; i++) {
        char *path = jt_format("%s/%s/stats", directory, mounts.items[i]);
        if (access(path, F_OK) == 0)
            any = file_channel(sampler, path);
        else
            free(path);
    }
    return any;
}

static int find_lustre(struct jt_sampler *sampler, struct jt_error *err)
{
    const char *sysfs = sampler->settings->text[JT_SET_SYSFS_ROOT],
               *proc = sampler->settings->text[JT_SET_PROC_ROOT];
    if (!add_lustre_mounts(sampler, sysfs, "kernel/debug"))
        add_lustre_mounts(sampler, proc, "fs");
    jt_sampler_sweep(sampler);
    if (!sampler->count)
        return jt_fail(err, ENOENT, "no mount in %s/kernel/debug/lustre, which only root can read, or %s/fs/lustre",
                       sysfs, proc);
    return 0;
}

static void parse_lustre_stats(char *text, int64_t *totals)
{
    static const char *const operations[] = { "open ",   "close ", "getattr ", "setattr ", "create ",
                                              "mknod ",  "link ",  "symlink ", "unlink ",  "mkdir ",
                                              "rename ", "rmdir ", "readdir ", "statfs " };
    while (text) {
        const char *line = strsep(&text, "\n");
        if (jt_text_after(line, "read_bytes "))
            totals[JT_IN] = jt_line_number(line, SUM);
        if (jt_text_after(line, "write_bytes "))
            totals[JT_OUT] = jt_line_number(line, SUM);
        for (size_t i = 0; i < JT_COUNT(operations); i++)
            if (jt_text_after(line, operations[i]))
                totals[JT_OPERATIONS] = jt_add(totals[JT_OPERATIONS], jt_line_number(line, SAMPLES));
    }
}

static int read_lustre(struct jt_sampler *sampler, int64_t now, struct jt_error *err)
{
    int result = -1;
    for (size_t i = 0; i < sampler->count; i++) {
        jt_auto(jt_buffer) text = { 0 };
        int64_t totals[JT_SAMPLER_METERS] = { 0 }; /* a counter at zero has no line */
        if (jt_kept_file_text(&sampler->channels[i].file, &text) < 0) {
            jt_error_set_errno(err, "cannot read %s", sampler->channels[i].name);
        } else if (!strstr(text.data, "snapshot_time")) {
            jt_error_set(err, EBADMSG, "%s has no snapshot_time", sampler->channels[i].name);
        } else {
            parse_lustre_stats(text.data, totals);
            count_totals(sampler, &sampler->channels[i], totals, now);
            result = 0;
        }
    }
    return result;
}

const struct jt_sampler_kind jt_lustre = {
    .name = "Lustre", JT_FILE_SYSTEM_KIND, .device = JT_LUSTRE, .find = find_lustre, .read = read_lustre
};

struct nfs_mount {
    char *name; /* "EXPORT mounted on PATH", within the text */
    int64_t age_s, totals[JT_SAMPLER_METERS];
};

static bool is_nfs(const char *line)
{
    return strstr(line, " with fstype nfs ") || strstr(line, " with fstype nfs4 ");
}

static int find_nfs(struct jt_sampler *sampler, struct jt_error *err)
{
    const char *proc = sampler->settings->text[JT_SET_PROC_ROOT];
    jt_autofree char *client = jt_format("%s/fs/nfsfs", proc);
    jt_auto(jt_buffer) text = { 0 };
    if (!sampler->file.path)
        sampler->file = jt_kept_file(jt_format("%s/self/mountstats", proc));
    /* Where the client is loaded, an automount may come at any time. */
    bool found = access(client, F_OK) == 0 || (jt_kept_file_text(&sampler->file, &text) == 0 && is_nfs(text.data));
    return found ? 0 : jt_fail(err, ENOENT, "no mount in %s", sampler->file.path);
}

static void parse_nfs_line(struct nfs_mount *mount, const char *line)
{
    static const char *const operations[] = { "OPEN:",   "OPEN_NOATTR:", "CLOSE:",   "GETATTR:",    "SETATTR:",
                                              "LOOKUP:", "ACCESS:",      "CREATE:",  "MKNOD:",      "LINK:",
                                              "REMOVE:", "SYMLINK:",     "MKDIR:",   "RMDIR:",      "RENAME:",
                                              "FSSTAT:", "STATFS:",      "READDIR:", "READDIRPLUS:" };
    line += strspn(line, " \t");
    if (jt_text_after(line, "age:"))
        mount->age_s = jt_line_number(line, 1);
    if (jt_text_after(line, "bytes:")) { /* what applications asked for, buffered and direct */
        mount->totals[JT_IN] = jt_add(jt_line_number(line, 1), jt_line_number(line, 3));
        mount->totals[JT_OUT] = jt_add(jt_line_number(line, 2), jt_line_number(line, 4));
    }
    for (size_t i = 0; i < JT_COUNT(operations); i++)
        if (*line == *operations[i] && jt_text_after(line, operations[i]))
            mount->totals[JT_OPERATIONS] = jt_add(mount->totals[JT_OPERATIONS], jt_line_number(line, 1));
}

/* Mounts of one superblock repeat its counters; they share a device number. mountinfo and mountstats list mounts
 * in the same order, so the search goes on from *info. Without an entry, the export stands in. */
static char *superblock_of(const struct nfs_mount *mount, const char **info)
{
    const char *on = strstr(mount->name, " mounted on "), *path = on ? on + strlen(" mounted on") : " ";
    size_t length = strcspn(path + 1, " ") + 2; /* with the space on each side */
    for (const char *line = *info, *end; line && *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        size_t size = (size_t)(end - line);
        if (!memmem(line, size, " - nfs", 6) || !memmem(line, size, path, length))
            continue;
        *info = end;
        for (int word = 0; word < 2; word++)
            line += strcspn(line, " ") + 1;
        return jt_format("%.*s", (int)strcspn(line, " \n"), line);
    }
    return jt_format("%.*s", (int)strcspn(mount->name, " "), mount->name);
}

static void count_nfs_mount(struct jt_sampler *sampler, const struct nfs_mount *mount, const char **info,
                            int64_t now)
{
    jt_autofree char *superblock = superblock_of(mount, info);
    struct jt_device_channel *channel = jt_sampler_channel(sampler, superblock);
    if (channel->counters[JT_IN].set && channel->counters[JT_IN].at == now)
        return;
    /* All that a mount younger than the last reading has counted is new. Its age is rounded down. */
    bool young =
        jt_known(sampler->read_at) && jt_known(mount->age_s) && mount->age_s < (now - sampler->read_at) / JT_SECOND;
    for (int i = 0; young && i < JT_SAMPLER_METERS; i++)
        channel->counters[i] = (struct jt_counter){ .at = sampler->read_at, .set = true };
    count_totals(sampler, channel, mount->totals, now);
}

static int read_nfs(struct jt_sampler *sampler, int64_t now, struct jt_error *err)
{
    jt_auto(jt_buffer) text = { 0 }, info = { 0 };
    if (jt_kept_file_text(&sampler->file, &text) < 0)
        return jt_fail_errno(err, "cannot read %s", sampler->file.path);
    jt_autofree struct nfs_mount *mounts = NULL;
    size_t mount_count = 0;
    bool in_nfs = false;
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\n");
        bool heading = jt_text_after(line, "device ");
        if (heading)
            in_nfs = is_nfs(line);
        if (in_nfs && heading)
            *JT_PUSH(mounts, mount_count) =
                (struct nfs_mount){ line + strlen("device "), JT_UNKNOWN, { JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN } };
        else if (in_nfs)
            parse_nfs_line(&mounts[mount_count - 1], line);
    }
    jt_autofree char *path = jt_format("%s/self/mountinfo", sampler->settings->text[JT_SET_PROC_ROOT]);
    if (mount_count)
        jt_file_read(AT_FDCWD, path, 16 * JT_MIB, &info, err);
    const char *place = info.data;
    for (size_t i = 0; i < mount_count; i++)
        count_nfs_mount(sampler, &mounts[i], &place, now);
    jt_sampler_sweep(sampler);
    return 0;
}

const struct jt_sampler_kind jt_nfs = {
    .name = "NFS", JT_FILE_SYSTEM_KIND, .device = JT_NFS, .find = find_nfs, .read = read_nfs
};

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
        file_channel(sampler, jt_format("%s/%s", directory, meter == JT_IN ? in : out))->rule =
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
        file_channel(sampler, jt_format("%s/energy_uj", directory))->rule =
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
