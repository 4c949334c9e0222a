#include "collector/process/wrapper.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "collector/device/gpus.h"
#include "collector/process/allowance.h"
#include "collector/process/descendants.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

/* Memory is read often, since the kernel does not keep its peak for us. How often follows from a budget of our own
 * CPU time: one part in BUDGET of the time that passes, and a little to start with. */
enum { BUDGET = 200, START_CREDIT_US = 30000, MOST_CREDIT_US = 200000 };
enum { FIRST_PAUSE = 10, USUAL_PAUSE = 100, LONGEST_PAUSE = 5000 };

struct wrapper {
    const struct jt_wrapping *wrapping;
    struct jt_recorder recorder;
    struct jt_process_set *processes;
    struct jt_descendants *family;
    bool sees_storage;
    int64_t highest_resident;
    /* A wrapper cannot tell who else is on the node, so of the node's devices it reads only GPUs. */
    struct jt_gpus *node_gpus;
    struct jt_job_gpus *gpus;
    int64_t gpus_due_at;
    int64_t credit_us, own_cpu_us, charged_at;
};

/* Returns the CPU time that we have used since the last call. */
static int64_t charge_budget(struct wrapper *w)
{
    int64_t now = jt_monotonic_ms();
    int64_t spent = jt_cpu_clock_us(CLOCK_PROCESS_CPUTIME_ID) - w->own_cpu_us;
    w->credit_us = jt_min(w->credit_us + (now - w->charged_at) * 1000 / BUDGET, MOST_CREDIT_US) - spent;
    w->own_cpu_us += spent;
    w->charged_at = now;
    return spent;
}

static void read_memory(struct wrapper *w)
{
    jt_descendants_search(w->family);
    struct jt_sample memory = jt_process_set_read_memory(w->processes, w->credit_us > 0);
    jt_recorder_note(&w->recorder, JT_MEMORY_NEED, 0, memory.of[JT_MEMORY_NEED]);
    w->highest_resident = jt_max(w->highest_resident, memory.of[JT_MEMORY_BOUND]);
}

static void read_totals(struct wrapper *w, bool with_threads)
{
    struct jt_sample total = jt_descendants_reaped(w->family);
    struct jt_sample living = jt_process_set_read(w->processes);
    bool has_io = jt_known(total.of[JT_IO_SYSCALL_READ]);
    jt_sample_add(&total, &living);
    total.of[JT_MEMORY_BOUND] = jt_max(total.of[JT_MEMORY_BOUND], w->highest_resident);
    if (!w->sees_storage)
        total.of[JT_IO_READ] = total.of[JT_IO_WRITE] = JT_UNKNOWN;
    if (with_threads)
        jt_process_set_count_threads(w->processes, w->credit_us > 0, &total);
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
        if (has_io || !jt_metrics[metric].process_io)
            jt_recorder_note(&w->recorder, metric, 0, total.of[metric]);
}

/* Between samples, the GPUs are polled once a second. */
static void read_gpus(struct wrapper *w, bool sampling)
{
    int64_t now = jt_monotonic_ms();
    if (!sampling && now < w->gpus_due_at)
        return;
    w->gpus_due_at = now + JT_SECOND;
    jt_auto(jt_pids) pids = { 0 };
    jt_process_set_list(w->processes, &pids);
    jt_gpus_poll(w->node_gpus, now);
    jt_job_gpus_note(w->gpus, sampling ? &pids : NULL, &w->recorder, now);
}

static void hand_over(struct wrapper *w, void (*write_records)(struct jt_recorder *, struct jt_buffer *))
{
    jt_auto(jt_buffer) records = { 0 };
    write_records(&w->recorder, &records);
    w->wrapping->keep(w->wrapping->context, &records);
}

/* Returns the command's wait status. */
static int follow(struct wrapper *w, int64_t ship_interval)
{
    int64_t began = jt_monotonic_ms(), ship_at = began + JT_SECOND, pause = FIRST_PAUSE;
    int status = 0;
    while (!jt_descendants_wait(w->family, pause, &status)) {
        read_memory(w);
        bool sampling = jt_recorder_is_due(&w->recorder);
        read_gpus(w, sampling);
        if (sampling) {
            read_totals(w, true);
            jt_recorder_sample(&w->recorder);
        }
        if (jt_monotonic_ms() >= ship_at) {
            hand_over(w, jt_recorder_flush);
            ship_at = jt_monotonic_ms() + ship_interval;
        }
        bool was_in_debt = w->credit_us <= 0;
        int64_t spent = charge_budget(w);
        pause = jt_min(FIRST_PAUSE + (jt_monotonic_ms() - began) / 10, USUAL_PAUSE);
        /* In debt, the expensive readings stop. If the cheap ones cost too much as well, the pauses grow by enough
         * to pay the debt back. */
        if (was_in_debt && w->credit_us <= 0)
            pause = jt_min(jt_max(pause, spent * BUDGET / 700), LONGEST_PAUSE);
    }
    return status;
}

/* Closing our copy lets the other end of a pipe learn when the command closes its own. */
static void release_stream(int stream)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, stream);
    jt_close(null);
}

/* The GPUs are opened only now, since the command must inherit nothing from a driver. */
static int measure(struct wrapper *w, const struct jt_settings *settings)
{
    static const struct jt_series no_totals;
    struct jt_event *facts = &w->recorder.facts;
    release_stream(STDIN_FILENO);
    if (!w->wrapping->keeps_stdout)
        release_stream(STDOUT_FILENO);
    w->node_gpus = jt_gpus_new(settings, true);
    w->gpus = jt_job_gpus_new(w->node_gpus, &no_totals);
    jt_autofree char *given = jt_allowance_gpus(settings);
    if (given)
        jt_job_gpus_assign(w->gpus, given, &w->recorder, jt_monotonic_ms());

    int status = follow(w, settings->number[JT_SET_SHIP_INTERVAL]);
    read_memory(w); /* this finds what the command left running */
    read_gpus(w, true);
    read_totals(w, false);
    facts->exit_signal = WIFSIGNALED(status) ? WTERMSIG(status) : JT_UNKNOWN;
    facts->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    hand_over(w, jt_recorder_finish);
    jt_job_gpus_free(w->gpus);
    jt_gpus_free(w->node_gpus);
    jt_descendants_close(w->family);
    return status;
}

static void take_first_sample(struct jt_recorder *recorder, const struct jt_wrapping *wrapping,
                              const struct jt_settings *settings)
{
    jt_recorder_init(recorder, &wrapping->subject, settings->number[JT_SET_INTERVAL]);
    jt_allowance_cpus(settings, wrapping->cpus, &recorder->facts);
    recorder->facts.name = jt_text_utf8(wrapping->name);
    recorder->facts.uid = geteuid();
    recorder->facts.rank = wrapping->rank;
    recorder->facts.joins = wrapping->joins;
    recorder->facts.memory_limit_bytes = wrapping->memory_bytes;
    jt_recorder_note(recorder, JT_CPU_USED, 0, 0);
    jt_recorder_note(recorder, JT_CPU_SYSTEM, 0, 0);
    jt_recorder_sample(recorder);
}

int jt_wrap_command(const struct jt_wrapping *wrapping, const struct jt_settings *settings, struct jt_error *err)
{
    /* This is not proc_root, which may show another pid namespace than the one that our children are in. */
    int proc = jt_dir_open(AT_FDCWD, "/proc");
    struct wrapper w = { wrapping, .sees_storage = jt_proc_sees_storage(proc), .credit_us = START_CREDIT_US };
    struct jt_programs *programs = jt_programs_new(&w.recorder);
    w.processes = jt_process_set_new(proc, programs, true);
    take_first_sample(&w.recorder, wrapping, settings);
    w.family = jt_descendants_start(wrapping->argv, proc, w.processes, err);
    w.own_cpu_us = jt_cpu_clock_us(CLOCK_PROCESS_CPUTIME_ID);
    w.charged_at = jt_monotonic_ms();

    int status = w.family ? measure(&w, settings) : -1;
    jt_process_set_free(w.processes);
    jt_programs_free(programs);
    jt_recorder_free(&w.recorder);
    jt_close(proc);
    return status;
}
