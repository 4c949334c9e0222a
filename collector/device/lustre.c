/* Lustre. The bytes are those that applications moved, from each mount's statistics (llite). These also count
 * calls that a cache answered, so the metadata requests come from the client of each metadata server (mdc). */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "collector/device/sampler.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

enum { SAMPLES = 1, SUM = 6 }; /* places in a line of statistics */

/* A channel's rule.meter tells the two kinds of file apart. */
enum part { MOUNT = JT_IN, SERVER = JT_OPERATIONS };
static const char *const part_names[] = { [MOUNT] = "llite", [SERVER] = "mdc" };

/* The names come from sysfs too, which all may read, so that a mount whose statistics are closed to us is reported
 * and not overlooked. Those are in debugfs since Lustre 2.12, and in proc before. */
static size_t add_files(struct jt_sampler *sampler, enum part part)
{
    const char *sysfs = sampler->settings->text[JT_SET_SYSFS_ROOT];
    jt_autofree char *in_sysfs = jt_format("%s/fs/lustre/%s", sysfs, part_names[part]);
    jt_autofree char *in_debugfs = jt_format("%s/kernel/debug/lustre/%s", sysfs, part_names[part]);
    jt_autofree char *in_proc =
        jt_format("%s/fs/lustre/%s", sampler->settings->text[JT_SET_PROC_ROOT], part_names[part]);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(AT_FDCWD, in_sysfs, true, &names);
    jt_dir_list(AT_FDCWD, in_debugfs, true, &names);
    jt_dir_list(AT_FDCWD, in_proc, true, &names);
    for (size_t i = 0; i < names.count; i++) {
        jt_autofree char *old_path = jt_format("%s/%s/stats", in_proc, names.items[i]);
        const char *directory = stat(old_path, &(struct stat){ 0 }) == 0 ? in_proc : in_debugfs;
        jt_sampler_file(sampler, jt_format("%s/%s/stats", directory, names.items[i]))->rule.meter = (int)part;
    }
    return names.count;
}

static int find_lustre(struct jt_sampler *sampler, struct jt_error *err)
{
    if (add_files(sampler, MOUNT))
        add_files(sampler, SERVER);
    jt_sampler_sweep(sampler);
    if (!sampler->count)
        return jt_fail(err, ENOENT, "no mount in %s/fs/lustre/llite", sampler->settings->text[JT_SET_SYSFS_ROOT]);
    return 0;
}

static int read_statistics(struct jt_device_channel *channel, struct jt_buffer *text, struct jt_error *err)
{
    if (jt_kept_file_text(&channel->file, text) == 0)
        return strstr(text->data, "snapshot_time")
                   ? 0
                   : jt_fail(err, EBADMSG, "%s has no snapshot_time", channel->name);
    const char *why = strerror(errno);
    if (errno == EPERM)
        why = "the kernel's lockdown, which Secure Boot turns on, closes it even to root";
    else if (errno == EACCES)
        why = "that takes root, or CAP_DAC_READ_SEARCH";
    return jt_fail(err, errno, "cannot read %s: %s", channel->name, why);
}

/* `name` begins with a newline and ends with a space. A counter at zero has no line. */
static int64_t statistic(const char *text, const char *name, int place)
{
    const char *line = strstr(text, name);
    return line ? jt_line_number(line + 1, place) : 0;
}

/* Returns whether the mount may have been used since its last reading. */
static bool count_mount(struct jt_sampler *sampler, struct jt_counter *counters, const char *text, int64_t now)
{
    const int64_t bytes[] = { statistic(text, "\nread_bytes ", SUM), statistic(text, "\nwrite_bytes ", SUM) };
    for (int i = JT_IN; i <= JT_OUT; i++)
        jt_meter_add(&sampler->meters[i], jt_counter_step(&counters[i], bytes[i], 0, JT_MOST_BYTES, now));
    int64_t calls = 0;
    for (const char *line = text; line; line = strchr(line + 1, '\n'))
        calls = jt_add(calls, jt_line_number(line + 1, SAMPLES));
    return jt_counter_step(&counters[JT_OPERATIONS], calls, 0, INT64_MAX, now) != 0;
}

/* Each request that was answered has a waiting time. Pings are nobody's, and small files' data may be kept there.
 */
static void count_server(struct jt_sampler *sampler, struct jt_counter *counter, const char *text, int64_t now)
{
    static const char *const others[] = { "\nobd_ping ", "\nost_read ", "\nost_write " };
    int64_t requests = statistic(text, "\nreq_waittime ", SAMPLES);
    for (size_t i = 0; jt_known(requests) && i < JT_COUNT(others); i++)
        requests -= jt_or(statistic(text, others[i], SAMPLES), 0);
    jt_meter_add(&sampler->meters[JT_OPERATIONS], jt_counter_step(counter, requests, 0, JT_MOST_OPERATIONS, now));
}

/* There may be dozens of servers, and the kernel sums each counter over all CPUs, so their files are read only
 * after a mount was used. */
static void read_servers(struct jt_sampler *sampler, bool used, int64_t now)
{
    for (struct jt_device_channel *c = sampler->channels; c < sampler->channels + sampler->count; c++) {
        jt_auto(jt_buffer) text = { 0 };
        struct jt_error unmounted;
        if (c->rule.meter != SERVER)
            continue;
        if (!used && c->counters->set)
            jt_meter_add(&sampler->meters[JT_OPERATIONS], 0);
        else if (read_statistics(c, &text, &unmounted) == 0)
            count_server(sampler, c->counters, text.data, now);
    }
}

/* It fails only if no mount can be read. */
static int read_lustre(struct jt_sampler *sampler, int64_t now, struct jt_error *err)
{
    int result = -1;
    bool used = false;
    for (struct jt_device_channel *c = sampler->channels; c < sampler->channels + sampler->count; c++) {
        jt_auto(jt_buffer) text = { 0 };
        if (c->rule.meter != MOUNT || read_statistics(c, &text, err) < 0)
            continue;
        used |= count_mount(sampler, c->counters, text.data, now);
        result = 0;
    }
    if (result == 0)
        read_servers(sampler, used, now);
    return result;
}

const struct jt_sampler_kind jt_lustre = {
    .name = "Lustre", JT_FILE_SYSTEM_KIND, .device = JT_LUSTRE, .find = find_lustre, .read = read_lustre
};
