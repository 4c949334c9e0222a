#include "collector/process/wrapper.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "collector/process/allowance.h"
#include "collector/process/child.h"
#include "collector/process/tree_gpus.h"
#include "collector/process/tree_memory.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

/* Memory is looked at often, since its peak is not kept for us. The pace follows from a budget of our own CPU time:
 * one part in BUDGET of the time that passes, and a little to start with. */
enum { BUDGET = 200, START_CREDIT_US = 30000, MOST_CREDIT_US = 200000 };
enum { FIRST_PAUSE = 10, USUAL_PAUSE = 100, LONGEST_PAUSE = 5000 };

struct watch {
    struct jt_recorder recorder;
    struct jt_child child;
    struct jt_tree tree;
    struct jt_tree_memory memory;
    struct jt_tree_gpus gpus;
    struct jt_io io_before; /* of children that this process had waited for before it became jobtally */
    bool sees_storage;
    int64_t credit_us, own_cpu_us, settled_at;
};

static int64_t own_cpu_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * JT_MILLION + used.tv_nsec / 1000;
}

/* Returns what we have spent since the last call. */
static int64_t settle_budget(struct watch *watch)
{
    int64_t now = jt_monotonic_ms(), spent = own_cpu_us() - watch->own_cpu_us;
    watch->credit_us = jt_min(watch->credit_us + (now - watch->settled_at) * 1000 / BUDGET, MOST_CREDIT_US) - spent;
    watch->own_cpu_us += spent;
    watch->settled_at = now;
    return spent;
}

/* A GPU's reader may have threads. */
static void add_other_threads(struct jt_io *sum)
{
    struct jt_strings threads = { 0 };
    jt_dir_list(AT_FDCWD, "/proc/self/task", true, &threads);
    for (size_t t = 0; t < threads.count; t++) {
        char *path = jt_format("/proc/self/task/%s/io", threads.items[t]);
        struct jt_io io;
        if (jt_parse_count(threads.items[t]) != getpid() && jt_io_read(path, &io) > 0)
            for (size_t i = 0; i < JT_IO_COUNTERS; i++)
                sum->of[i] += io.of[i];
        free(path);
    }
    jt_strings_free(&threads);
}

/* The process's figures less its threads' leaves those of the children that it has waited for. */
static bool read_reaped_io(struct jt_io *io)
{
    struct jt_io own;
    ssize_t length = jt_io_read("/proc/thread-self/io", &own);
    if (length < 0 || jt_io_read("/proc/self/io", io) < 0)
        return false;
    own.of[JT_RCHAR] += length; /* the first reading is in the second, but not in itself */
    own.of[JT_SYSCR]++;
    add_other_threads(&own); /* afterwards: too low a sum heals */
    for (size_t i = 0; i < JT_IO_COUNTERS; i++)
        io->of[i] -= own.of[i];
    return true;
}

static void look_at_memory(struct watch *watch)
{
    jt_tree_refresh(&watch->tree);
    int64_t highest = 0;
    for (size_t i = 0; i < watch->tree.count; i++)
        highest += watch->tree.processes[i].highest_resident;
    /* A command that ends before it is seen has an unknown need, not none. */
    if (highest)
        jt_recorder_note(&watch->recorder, JT_MEMORY_NEED, 0,
                         jt_tree_memory_need(&watch->memory, &watch->tree, watch->credit_us > 0));
    watch->child.highest_resident = jt_max(watch->child.highest_resident, highest);
}

static void read_totals(struct watch *watch)
{
    struct jt_io io;
    if (read_reaped_io(&io)) {
        for (size_t i = 0; i < JT_IO_COUNTERS; i++)
            io.of[i] = jt_max(io.of[i] - watch->io_before.of[i], 0);
        jt_tree_add_io(&watch->tree, &io);
        jt_io_note(&io, watch->sees_storage, &watch->recorder);
    }
    jt_recorder_note(&watch->recorder, JT_MEMORY_BOUND, 0, watch->child.highest_resident);
    struct jt_cpu_time live = jt_tree_cpu(&watch->tree);
    jt_recorder_note(&watch->recorder, JT_CPU_USED, 0, watch->child.reaped.used_us + live.used_us);
    jt_recorder_note(&watch->recorder, JT_CPU_SYSTEM, 0, watch->child.reaped.system_us + live.system_us);
    jt_tree_programs_note(&watch->tree.programs, &watch->recorder);
}

static void hand_over(struct watch *watch, const struct jt_wrapping *wrapping, bool last)
{
    struct jt_buffer records = { 0 };
    (last ? jt_recorder_finish : jt_recorder_flush)(&watch->recorder, &records);
    wrapping->keep(wrapping->context, &records);
    jt_buffer_free(&records);
}

/* So that the other end of a pipe learns when the command closes it. */
static void let_go_of(int stream)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, stream);
    jt_close(nothing);
}

static void follow(struct watch *watch, const struct jt_wrapping *wrapping, int64_t ship_interval)
{
    int64_t began = jt_monotonic_ms(), ship_at = began + JT_SECOND;
    for (int64_t pause = FIRST_PAUSE;;) {
        jt_child_wait(&watch->child, pause, &watch->tree);
        if (watch->child.ended)
            return;
        look_at_memory(watch);
        bool sampling = jt_recorder_is_due(&watch->recorder);
        jt_tree_gpus_note(&watch->gpus, &watch->tree, sampling, &watch->recorder);
        if (sampling) {
            read_totals(watch);
            jt_tree_note_threads(&watch->tree, watch->credit_us > 0, &watch->recorder);
            jt_recorder_sample(&watch->recorder);
        }
        if (jt_monotonic_ms() >= ship_at) {
            hand_over(watch, wrapping, false);
            ship_at = jt_monotonic_ms() + ship_interval;
        }
        bool only_cheap = watch->credit_us <= 0;
        int64_t spent = settle_budget(watch);
        pause = jt_min(FIRST_PAUSE + (jt_monotonic_ms() - began) / 10, USUAL_PAUSE);
        /* In debt, the dear reading of memory stops; only if the cheap one is too dear as well does the pace drop,
         * and then by enough to pay back. */
        if (only_cheap && watch->credit_us <= 0)
            pause = jt_min(jt_max(pause, spent * BUDGET / 700), LONGEST_PAUSE);
    }
}

int jt_wrap_command(const struct jt_wrapping *wrapping, const struct jt_settings *settings, struct jt_error *err)
{
    struct watch watch = { .sees_storage = jt_io_sees_storage("/proc"), .credit_us = START_CREDIT_US };
    struct jt_event held;
    jt_fields_init(jt_event_fields, &held);
    jt_allowance_describe(settings->text[JT_SET_SYSFS_ROOT], settings->text[JT_SET_CGROUP_ROOT], wrapping->cpus,
                          &held);
    held.name = jt_text_utf8(wrapping->name);
    held.uid = geteuid();
    held.rank = wrapping->rank;
    held.joins = wrapping->joins;
    held.memory_limit_bytes = wrapping->memory_bytes;
    read_reaped_io(&watch.io_before);
    /* Every process that is there already is not the command's, even a child left by whatever exec'd us. */
    jt_tree_exclude_present(&watch.tree);

    struct jt_recorder *recorder = &watch.recorder;
    jt_recorder_init(recorder, &wrapping->subject, settings->number[JT_SET_INTERVAL]);
    jt_fields_fill(jt_event_fields, &recorder->facts, &held);
    jt_fields_free(jt_event_fields, &held);
    jt_recorder_note(recorder, JT_CPU_USED, 0, 0);
    jt_recorder_note(recorder, JT_CPU_SYSTEM, 0, 0);
    jt_recorder_sample(recorder);
    watch.own_cpu_us = own_cpu_us();
    watch.settled_at = jt_monotonic_ms();

    int status = jt_child_start(&watch.child, wrapping->argv, err);
    if (status == 0) {
        let_go_of(STDIN_FILENO);
        if (!wrapping->keeps_stdout)
            let_go_of(STDOUT_FILENO);
        jt_tree_gpus_open(&watch.gpus, settings, recorder);
        follow(&watch, wrapping, settings->number[JT_SET_SHIP_INTERVAL]);
        status = watch.child.status;
        look_at_memory(&watch); /* finds what the command left running */
        jt_tree_gpus_note(&watch.gpus, &watch.tree, true, recorder);
        read_totals(&watch);
        recorder->facts.exit_signal = WIFSIGNALED(status) ? WTERMSIG(status) : JT_UNKNOWN;
        recorder->facts.exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        hand_over(&watch, wrapping, true);
        jt_tree_gpus_close(&watch.gpus);
        jt_child_release(&watch.child);
    }
    jt_tree_free(&watch.tree);
    jt_recorder_free(recorder);
    return status;
}
