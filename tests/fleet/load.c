/* What a job does, in the columns and units that a collector finds on a Slurm node with cgroup v2, Lustre and
 * InfiniBand. Every counter that can move gets fresh noise at every sample, down to its last digit, although a real
 * collector repeats the I/O counters of a job with many processes for up to six samples. */
#include <math.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "tests/fleet/fleet.h"

enum { PAGE = 4096, TICK_US = 10000, BATCH_STEP = 0, MAIN_STEP = 1 };

/* Most jobs are busy, some half, and a few all but idle. */
static double draw_level(uint64_t *dice)
{
    int64_t kind = jt_dice_below(dice, 100);
    return jt_dice_between(dice, kind < 60 ? 0.85 : kind < 85 ? 0.3 : 0.02, kind < 60 ? 1 : kind < 85 ? 0.85 : 0.3);
}

static double noise(struct jt_fleet_load *load, double share)
{
    return jt_dice_between(&load->dice, 1 - share, 1 + share);
}

void jt_fleet_load_begin(struct jt_fleet_load *load, const struct jt_fleet_run *run, uint64_t dice, int64_t at)
{
    uint64_t common = run->seed; /* a run's nodes do much the same */
    *load = (struct jt_fleet_load){ run, dice, .cpus = jt_fleet_cpus(run), .gpus = jt_fleet_gpus(run) };
    load->first_cpu = run->share == JT_SECOND_HALF ? load->cpus : 0;
    load->began = load->at = at;
    load->drift = 1;
    load->cpu_level = draw_level(&common);
    load->gpu_level = draw_level(&common);
    load->memory = (double)jt_fleet_memory(run) * jt_dice_spread(&common, 0.01, 0.35);
    load->memory *= noise(load, 0.1);
    load->memory_noise = jt_dice_spread(&common, 0.0001, 0.05);
    load->read_rate = jt_dice_spread(&common, 1e3, 5e7);
    load->write_rate = jt_dice_spread(&common, 1e3, 2e7);
    load->network_rate = run->node_count > 1 ? jt_dice_spread(&common, 1e7, 5e9) : 2e4;
    load->burst_period = 5 * JT_MINUTE + jt_dice_below(&common, JT_HOUR);
}

void jt_fleet_load_describe(const struct jt_fleet_load *load, struct jt_event *facts)
{
    const struct jt_fleet_run *run = load->run;
    const char *addresses[] = { "0000:01:00.0,0001:01:00.0", "0000:01:00.0", "0001:01:00.0" };
    facts->scheduler = jt_strdup("slurm");
    facts->uid = 20000 + run->user;
    facts->user = jt_format("user%03u", run->user);
    facts->partition = jt_strdup(run->apu ? "apu" : "cpu");
    facts->cpus = load->cpus;
    facts->cores = load->cpus / 2;
    facts->node_cpus = (int64_t)load->cpus * (run->share ? 2 : 1);
    facts->cpuset = jt_format("%u-%u", load->first_cpu, load->first_cpu + load->cpus - 1);
    facts->memory_limit_bytes = jt_fleet_memory(run);
    facts->steps = jt_strdup("batch,0");
    facts->programs = jt_strdup("solver");
    facts->gpus = load->gpus;
    facts->gpu_addresses = jt_strdup(run->apu ? addresses[run->share] : NULL);
    facts->gpu_type = jt_strdup(run->apu ? "mi300a" : NULL);
    facts->gpu_shares_memory = run->apu;
}

static int64_t add(struct jt_fleet_load *load, enum jt_metric metric, unsigned device, double amount, int64_t unit)
{
    int64_t gain = (int64_t)(amount / (double)unit + jt_dice_between(&load->dice, 0, 1)) * unit;
    load->of[metric][device] += gain;
    return gain;
}

/* Returns how busy the cores were. */
static double use_cpus(struct jt_fleet_load *load, double seconds, bool burst)
{
    double busy = load->cpu_level * load->drift * (burst ? 0.3 : 1) * noise(load, 0.02) / 1.02;
    double us = seconds * 1e6, cores = load->cpus / 2.0;
    int64_t used = add(load, JT_CPU_USED, 0, busy * cores * us, 1);
    add(load, JT_CPU_SYSTEM, 0, (double)used * (burst ? 0.3 : 0.02) * noise(load, 0.5), 1);
    add(load, JT_CPU_PRESSURE, 0, us * 0.003 * noise(load, 0.9), 1);
    add(load, JT_IO_PRESSURE, 0, us * (burst ? 0.5 : 0.0005) * noise(load, 0.9), 1);
    if (jt_dice_below(&load->dice, 20) == 0)
        add(load, JT_MEMORY_PRESSURE, 0, us * 0.0002 * noise(load, 0.9), 1);
    load->of[JT_THREADS_READY][0] = llround(busy * cores * noise(load, 0.1));
    load->of[JT_THREADS_BLOCKED][0] = jt_dice_below(&load->dice, burst ? load->cpus / 2 : 8) / (burst ? 1 : 7);
    return busy;
}

static void use_storage(struct jt_fleet_load *load, double seconds, bool burst)
{
    bool starting = load->at - load->began < JT_MINUTE;
    double wanted = load->read_rate * seconds * (starting ? 20 : 1) * noise(load, 0.9);
    double given = load->write_rate * seconds * (burst ? 50 : 1) * noise(load, 0.9);
    add(load, JT_IO_SYSCALL_READ, 0, wanted, 1);
    add(load, JT_IO_SYSCALL_WRITE, 0, given, 1);
    add(load, JT_IO_READ_CALLS, 0, (wanted / 65536 + 5 * seconds) * noise(load, 0.5), 1);
    add(load, JT_IO_WRITE_CALLS, 0, (given / 65536 + 2 * seconds) * noise(load, 0.5), 1);
    int64_t read = add(load, JT_IO_READ, 0, wanted * 0.6 * noise(load, 0.5), PAGE);
    int64_t written = add(load, JT_IO_WRITE, 0, given * 0.9 * noise(load, 0.1), PAGE), moved = read + written;
    int64_t room = jt_fleet_memory(load->run) / 5 - PAGE * jt_dice_below(&load->dice, 65536);
    load->of[JT_MEMORY_CACHE][0] = jt_min(load->of[JT_MEMORY_CACHE][0] + moved, room / PAGE * PAGE);
    /* It does no direct I/O, so Lustre has only a share of what the kernel counts for it. */
    add(load, JT_NODE_FS_READ, 0, (double)read * 0.9 * noise(load, 0.1), 1);
    add(load, JT_NODE_FS_WRITE, 0, (double)written * 0.9 * noise(load, 0.1), 1);
    add(load, JT_NODE_FS_METADATA, 0, seconds * (burst ? 200 : 3) * noise(load, 1), 1);
    add(load, JT_NODE_RECEIVED, JT_INFINIBAND, load->network_rate * seconds * noise(load, 0.3) + wanted, 4);
    add(load, JT_NODE_SENT, JT_INFINIBAND, load->network_rate * seconds * noise(load, 0.3) + given, 4);
    add(load, JT_NODE_RECEIVED, JT_ETHERNET, 3000 * seconds * noise(load, 0.8), 1);
    add(load, JT_NODE_SENT, JT_ETHERNET, 2000 * seconds * noise(load, 0.8), 1);
}

static void use_gpu(struct jt_fleet_load *load, unsigned gpu, double seconds, bool burst)
{
    double busy = load->gpu_level * load->drift * (burst ? 0.1 : 1) * noise(load, 0.08) / 1.08;
    int64_t us = llround(seconds * 1e6);
    load->of[JT_GPU_WATCHED][gpu] += us;
    load->totals.gpu_watched_us += us;
    load->totals.gpu_busy_us += add(load, JT_GPU_BUSY, gpu, busy * (double)us, 1);
    load->totals.energy_mj +=
        add(load, JT_GPU_ENERGY, gpu, (130 + 420 * busy) * noise(load, 0.04) * seconds * 1e3, 1);
    add(load, JT_GPU_MEMORY_BUSY, gpu, busy * 0.5 * (double)us * noise(load, 0.3), 1);
    if (busy > 0.9)
        add(load, JT_GPU_THROTTLED, gpu, 0.05 * (double)us * noise(load, 1), 1);
    if (load->at - load->began < JT_MINUTE || jt_dice_below(&load->dice, 10) == 0)
        load->of[JT_GPU_MEMORY][gpu] = (int64_t)(load->memory / load->gpus * noise(load, 0.2)) / PAGE * PAGE;
}

static void use_memory(struct jt_fleet_load *load, bool burst)
{
    double grown = fmin((double)(load->at - load->began + 100) / 20e3, 1) * (burst ? 1.15 : 1);
    int64_t need = (int64_t)(load->memory * grown * noise(load, load->memory_noise)) / PAGE * PAGE;
    load->of[JT_MEMORY_NEED][0] = need;
    load->of[JT_MEMORY_BOUND][0] = jt_max(load->of[JT_MEMORY_BOUND][0], need + load->of[JT_MEMORY_CACHE][0]);
    load->need_peak = jt_max(load->need_peak, need);
    for (unsigned gpu = 0; gpu < load->gpus; gpu++)
        need += load->of[JT_GPU_MEMORY][gpu];
    load->totals.node_peak_bytes = load->totals.summed_peak_bytes = jt_max(load->totals.node_peak_bytes, need);
}

/* One thread of each core does nearly all its work. */
static void share_among_threads(struct jt_fleet_load *load)
{
    double each = (double)(load->of[JT_CPU_USED][0] - load->threads_cpu_us) / (load->cpus / 2.0);
    for (unsigned i = 0; i < load->cpus; i++)
        load->thread_us[i] += llround(i % 2 ? each * 0.002 * noise(load, 1) : each * 0.998 * noise(load, 0.02));
    load->threads_cpu_us = load->of[JT_CPU_USED][0];
}

void jt_fleet_load_advance(struct jt_fleet_load *load, int64_t at, bool slow)
{
    double seconds = (double)(at - load->at) / 1e3;
    bool burst =
        (at - load->began) % load->burst_period > load->burst_period - 20 * JT_SECOND; /* it saves its work */
    load->at = at;
    load->drift = fmin(fmax(load->drift * noise(load, 0.01), 0.8), 1);
    double busy = use_cpus(load, seconds, burst);
    use_storage(load, seconds, burst);
    for (unsigned gpu = 0; gpu < load->gpus; gpu++)
        use_gpu(load, gpu, seconds, burst);
    use_memory(load, burst);
    if (slow)
        share_among_threads(load);
    if (!load->run->apu) {
        int64_t gain = add(load, JT_NODE_ENERGY, 0, (150 + 350 * busy) * noise(load, 0.04) * seconds * 1e3, 1);
        load->totals.energy_mj += load->run->share ? 0 : gain; /* a shared node's energy is nobody's own */
    }
    load->of[JT_NODE_SHARED][0] = 1000 * jt_max(jt_min(at, load->run->shared_until) - load->began, 0);
    load->totals.gpus = load->gpus;
    load->totals.gpu_loads = load->gpus ? jt_ratio(load->totals.gpu_busy_us, load->of[JT_GPU_WATCHED][0]) : 0;
    load->totals.cpu_us = load->of[JT_CPU_USED][0];
    load->totals.read_bytes = load->of[JT_IO_READ][0];
    load->totals.write_bytes = load->of[JT_IO_WRITE][0];
}

int64_t jt_fleet_load_whole_joules(const struct jt_fleet_load *load)
{
    int64_t joules = load->run->share ? 0 : load->of[JT_NODE_ENERGY][0] / 1000;
    for (unsigned gpu = 0; gpu < load->gpus; gpu++)
        joules += load->of[JT_GPU_ENERGY][gpu] / 1000;
    return joules;
}

static void note_slow(const struct jt_fleet_load *load, struct jt_recorder *recorder)
{
    int64_t used = load->of[JT_CPU_USED][0], script = jt_min(used, 23456);
    for (unsigned i = 0; i < load->cpus; i++)
        jt_recorder_note(recorder, JT_THREAD_CPU, load->first_cpu + i, load->thread_us[i] / TICK_US * TICK_US);
    jt_recorder_note(recorder, JT_STEP_CPU, BATCH_STEP, script);
    jt_recorder_note(recorder, JT_STEP_CPU, MAIN_STEP, used - script);
    jt_recorder_note(recorder, JT_STEP_MEMORY_PEAK, BATCH_STEP, 3 * JT_MIB);
    jt_recorder_note(recorder, JT_STEP_MEMORY_PEAK, MAIN_STEP, load->need_peak);
    jt_recorder_note(recorder, JT_STEP_OOM_KILLS, BATCH_STEP, 0);
    jt_recorder_note(recorder, JT_STEP_OOM_KILLS, MAIN_STEP, 0);
    jt_recorder_note(recorder, JT_PROGRAM_CPU, 0, (used - script) / TICK_US * TICK_US);
}

void jt_fleet_load_note(const struct jt_fleet_load *load, bool slow, struct jt_recorder *recorder)
{
    for (unsigned metric = JT_CPU_USED; metric < JT_FLEET_METRICS; metric++) {
        unsigned first = 0, count = 1;
        if (metric == JT_THREAD_CPU && slow)
            note_slow(load, recorder);
        if ((metric >= JT_THREAD_CPU && metric <= JT_PROGRAM_CPU) || metric == JT_GPU_SM_ACTIVE ||
            metric == JT_GPU_OCCUPANCY || (metric == JT_NODE_ENERGY && load->run->apu))
            continue;
        if ((metric >= JT_GPU_BUSY && metric <= JT_GPU_ENERGY) || metric == JT_GPU_MEMORY_BUSY ||
            metric == JT_GPU_THROTTLED)
            count = load->gpus;
        else if (metric == JT_NODE_RECEIVED || metric == JT_NODE_SENT)
            count = JT_NETWORKS;
        else if (metric >= JT_NODE_FS_READ && metric <= JT_NODE_FS_METADATA)
            first = JT_LUSTRE;
        for (unsigned i = 0; i < count; i++)
            jt_recorder_note(recorder, metric, first + i, load->of[metric][i]);
    }
}
