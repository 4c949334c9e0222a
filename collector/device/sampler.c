/* What the kinds share, and two of them: NFS and RAPL. */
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

struct jt_device_channel *jt_sampler_file(struct jt_sampler *sampler, char *owned_path)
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

int jt_sampler_read_numbers(struct jt_sampler *sampler, int64_t now, struct jt_error *err)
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
    for (int i = 0; i < JT_SAMPLER_METERS; i++) {
        int64_t most = i == JT_OPERATIONS ? JT_MOST_OPERATIONS : JT_MOST_BYTES;
        jt_meter_add(&sampler->meters[i], jt_counter_step(&channel->counters[i], mount->totals[i], 0, most, now));
    }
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
    /* It is read to find out whether it may be, since access() disregards our capabilities. */
    if (wanted && range > 0 && jt_known(jt_file_number(dir, "energy_uj"))) {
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
                                         .read = jt_sampler_read_numbers };
