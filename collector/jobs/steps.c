#include "collector/jobs/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/jobs/checkpoint.h"
#include "collector/process/process_io.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

#define PREFIX "step_"
enum { CPU_NOISE_US = 1000, TEARDOWN_US = 100000 }; /* the second: what a keeper may use after its report */
enum { SHARED_PLACE = JT_PLACES_MAX - 1 };

struct jt_step {
    struct jt_steps *of;
    char *directory; /* "." for the nameless step */
    int place;
    struct jt_watch watches[2]; /* the directories that tasks are removed from: its own and, on version 2, `user` */
    pid_t keeper;
    int keeper_io; /* kept open, since the keeper outlives the cgroup that it could be found by */
    struct jt_process_set processes;
    struct jt_sample highest;
    int64_t resumed_cpu_us;
    bool tasks_ended, gone, whole, reported, lost_some;
    bool forgetful; /* it was resumed, and does not know yet which processes left meanwhile */
};

int64_t jt_memory_spike(const struct jt_sample *highest)
{
    const int64_t *of = highest->of;
    if (!jt_known(of[JT_MEMORY_BOUND]) || !jt_known(of[JT_IO_READ]) || !jt_known(of[JT_IO_WRITE]))
        return JT_UNKNOWN;
    int64_t cache = jt_max(jt_add(of[JT_IO_READ], of[JT_IO_WRITE]), of[JT_MEMORY_CACHE]);
    int64_t spike = of[JT_MEMORY_BOUND] - cache, need = jt_or(of[JT_MEMORY_NEED], 0);
    /* The peak has the kernel's own memory in it too, some of which grows with the cache. */
    int64_t margin = jt_max(need / 20 + jt_min(cache, of[JT_MEMORY_BOUND]) / 20, 8 * JT_MIB);
    return spike > need + margin ? spike : JT_UNKNOWN;
}

static void stir(struct jt_steps *steps)
{
    steps->stirred = steps->node->stirred = true;
}

static void step_stirred(void *owner, unsigned mask, const char *name)
{
    struct jt_step *step = owner;
    step->tasks_ended |= mask & IN_DELETE && jt_text_after(name, "task_") && strcmp(name, "task_special") != 0;
    stir(step->of);
}

static struct jt_step *step_in(struct jt_steps *steps, const char *directory)
{
    for (size_t i = 0; i < steps->count; i++)
        if (strcmp(steps->items[i]->directory, directory) == 0)
            return steps->items[i];
    struct jt_step *step = jt_alloc(1, sizeof *step);
    struct jt_recorder *recorder = steps->recorder;
    const char *name = jt_text_after(directory, PREFIX);
    *step = (struct jt_step){
        .of = steps,
        .directory = jt_strdup(directory),
        .place = name ? jt_place_take(&recorder->facts.steps, name, &recorder->facts_changed) : JT_NO_PLACE,
        .watches = { { 0, step_stirred, step }, { 0, step_stirred, step } },
        .keeper_io = -1,
        .highest = jt_sample_unknown(),
    };
    jt_process_set_init(&step->processes);
    return *JT_PUSH(steps->items, steps->count) = step; /* NOLINT(bugprone-sizeof-expression) */
}

static bool is_step(const char *directory)
{
    const char *name = jt_text_after(directory, PREFIX);
    return name && jt_text_is_name(name);
}

/* A step is booked as soon as it is made, so that one that is gone before the next look is still missed. */
static void job_stirred(void *owner, unsigned mask, const char *name)
{
    struct jt_steps *steps = owner;
    if (mask & IN_CREATE && is_step(name))
        step_in(steps, name);
    stir(steps);
}

static void free_step(struct jt_step *step)
{
    for (size_t i = 0; i < JT_COUNT(step->watches); i++)
        jt_watch_end(&step->of->node->watches, &step->watches[i]);
    jt_close(step->keeper_io);
    jt_process_set_free(&step->processes);
    free(step->directory);
    free(step);
}

static struct jt_sample kept_counters(const struct jt_series *earlier, unsigned device)
{
    struct jt_sample counters;
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
        counters.of[metric] = jt_series_last(earlier, JT_KEPT_STEP + metric, device);
    return counters;
}

static void resume(struct jt_steps *steps, const struct jt_series *earlier)
{
    struct jt_strings names = { 0 };
    jt_strings_split(&names, steps->recorder->facts.steps, ",");
    for (unsigned place = 0; place < names.count && place < SHARED_PLACE; place++) {
        struct jt_sample kept = kept_counters(earlier, place + 1);
        if (!jt_known(kept.of[JT_CPU_USED]))
            continue;
        char *directory = jt_format(PREFIX "%s", names.items[place]);
        struct jt_step *step = step_in(steps, directory);
        step->highest = kept;
        step->resumed_cpu_us = kept.of[JT_CPU_USED];
        free(directory);
    }
    jt_strings_free(&names);
    steps->ended = kept_counters(earlier, 0);
    steps->others_cpu_us = jt_series_last(earlier, JT_STEP_CPU, SHARED_PLACE);
    steps->others_kills = jt_series_last(earlier, JT_STEP_OOM_KILLS, SHARED_PLACE);
    steps->unhooked = jt_series_last(earlier, JT_KEPT_UNHOOKED, 0) > 0;
    if (!steps->named) {
        struct jt_step *all = step_in(steps, ".");
        all->processes.departed = steps->ended;
        all->highest = kept_counters(earlier, 1);
        all->forgetful = true;
        steps->ended = jt_sample_unknown();
    }
}

void jt_steps_open(struct jt_steps *steps, struct jt_node_context *node, struct jt_cgroup *cgroup,
                   struct jt_recorder *recorder, bool named, const struct jt_series *earlier)
{
    *steps = (struct jt_steps){ node, cgroup, recorder, named, .watch = { 0, job_stirred, steps } };
    resume(steps, earlier);
    if (!cgroup->version)
        return;
    char *events = jt_format("%s/cgroup.events", cgroup->directories[JT_CPUACCT]); /* changes when it empties */
    if (named)
        jt_watch_begin(&node->watches, &steps->watch, cgroup->directories[JT_CPUACCT], JT_WATCH_FOLDERS);
    else
        jt_watch_begin(&node->watches, &steps->watch, events, IN_MODIFY);
    free(events);

    /* The job is read before its steps, so that time passing cannot look like a missing step. */
    int64_t unseen = jt_or(jt_cgroup_child_cpu_us(cgroup, "."), 0);
    jt_steps_glance(steps);
    for (size_t i = 0; i < steps->count; i++)
        unseen -= jt_or(steps->items[i]->highest.of[JT_CPU_USED], 0);
    steps->unseen_cpu_us = named ? unseen - jt_or(jt_series_last(earlier, JT_KEPT_ENDED_CPU, 0), 0) : 0;
    for (size_t i = 0; i < steps->count; i++)
        if (!steps->items[i]->gone)
            steps->items[i]->resumed_cpu_us = JT_UNKNOWN;
}

void jt_steps_close(struct jt_steps *steps)
{
    for (size_t i = 0; i < steps->count; i++)
        free_step(steps->items[i]);
    free(steps->items);
    jt_watch_end(&steps->node->watches, &steps->watch);
}

/* Until they start their programs, its tasks look like it, but they are its children. */
static void find_keeper(struct jt_step *step)
{
    struct jt_pids pids = { 0 };
    struct jt_process_stat stat;
    int proc = step->of->node->proc;
    jt_cgroup_keeper_pids(step->of->cgroup, step->directory, &pids);
    for (size_t i = 0; !step->keeper && i < pids.count; i++) {
        if (!jt_process_stat_read(proc, pids.items[i], &stat) || strcmp(stat.name, "slurmstepd") != 0 ||
            jt_pids_have(&pids, stat.parent))
            continue;
        char path[32];
        snprintf(path, sizeof path, "%d/io", stat.pid);
        step->keeper_io = openat(proc, path, O_RDONLY | O_CLOEXEC);
        step->keeper = step->keeper_io < 0 ? 0 : stat.pid;
    }
    free(pids.items);
}

static void raise_with_departed(struct jt_step *step, const struct jt_sample *keeper)
{
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
        if (jt_metrics[metric].process_io)
            step->highest.of[metric] =
                jt_max(step->highest.of[metric], jt_add(keeper->of[metric], step->processes.departed.of[metric]));
}

static void read_keeper(struct jt_step *step)
{
    char text[512];
    struct jt_sample io = jt_sample_unknown();
    ssize_t length = pread(step->keeper_io, text, sizeof text - 1, 0);
    if (length <= 0) { /* it is gone, and its pid may be another's soon */
        jt_close(step->keeper_io);
        step->keeper_io = -1;
        return;
    }
    text[length] = '\0';
    jt_process_take_io(text, &io);
    raise_with_departed(step, &io);
    step->whole |= step->tasks_ended || step->gone;
}

static void note_step(const struct jt_step *step)
{
    const struct jt_steps *steps = step->of;
    if (step->place == JT_NO_PLACE)
        return;
    unsigned place = (unsigned)step->place;
    const int64_t *of = step->highest.of;
    jt_recorder_note(steps->recorder, JT_STEP_MEMORY_PEAK, place, of[JT_MEMORY_NEED]);
    jt_recorder_note(steps->recorder, JT_STEP_CPU, place,
                     place == SHARED_PLACE ? steps->others_cpu_us : of[JT_CPU_USED]);
    jt_recorder_note(steps->recorder, JT_STEP_OOM_KILLS, place,
                     place == SHARED_PLACE ? steps->others_kills : of[JT_OOM_KILLS]);
}

static void watch_step(struct jt_step *step)
{
    const struct jt_cgroup *cgroup = step->of->cgroup;
    for (int i = 0; i < cgroup->version; i++) {
        if (step->watches[i].number)
            continue;
        char *path = jt_format("%s/%s%s", cgroup->directories[JT_CPUACCT], step->directory, i ? "/user" : "");
        jt_watch_begin(&step->of->node->watches, &step->watches[i], path, JT_WATCH_FOLDERS);
        free(path);
    }
}

void jt_steps_glance(struct jt_steps *steps)
{
    struct jt_strings directories = { 0 };
    steps->stirred = false;
    if (!steps->named || !steps->cgroup->version)
        return;
    if (jt_dir_list(steps->cgroup->fd, ".", true, &directories) < 0 && errno != ENOENT)
        return; /* steps that were taken for gone would be found again, and counted twice */
    for (size_t i = 0; i < directories.count; i++)
        if (is_step(directories.items[i]))
            step_in(steps, directories.items[i]);
    for (size_t i = 0; i < steps->count; i++) {
        struct jt_step *step = steps->items[i];
        step->gone = !jt_strings_find(&directories, step->directory);
        if (!step->gone) {
            watch_step(step);
            if (!step->keeper)
                find_keeper(step);
            step->highest.of[JT_CPU_USED] =
                jt_max(step->highest.of[JT_CPU_USED], jt_cgroup_child_cpu_us(steps->cgroup, step->directory));
        }
        if (step->keeper_io >= 0 && (step->tasks_ended || step->gone))
            read_keeper(step);
        note_step(step);
    }
    jt_strings_free(&directories);
}

void jt_steps_read_memory(struct jt_steps *steps, bool with_kills)
{
    for (size_t i = 0; steps->cgroup->version && i < steps->count; i++) {
        struct jt_sample memory = jt_sample_unknown();
        if (steps->items[i]->gone)
            continue;
        jt_cgroup_read_child_memory(steps->cgroup, steps->items[i]->directory, with_kills, &memory);
        jt_sample_raise(&steps->items[i]->highest, &memory);
        note_step(steps->items[i]);
    }
}

/* Processes that left with no heir while no collector ran would hide as much new work as they had done. */
static void make_up_for_the_forgotten(struct jt_step *step, const struct jt_sample *seen)
{
    int64_t *departed = step->processes.departed.of;
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++) {
        int64_t counted = step->highest.of[metric], there = jt_or(seen->of[metric], 0);
        if (!jt_is_gauge(metric) && metric != JT_OOM_KILLS && counted > there)
            departed[metric] = jt_add(departed[metric], counted - there);
    }
    step->forgetful = false;
}

static struct jt_sample read_step(struct jt_step *step, struct jt_pids *all)
{
    struct jt_steps *steps = step->of;
    bool has_cgroup = steps->cgroup->version;
    struct jt_process_look look = { steps->node->proc, step->keeper,     steps->named && !step->keeper,
                                    !has_cgroup,       &steps->programs, steps->recorder };
    struct jt_pids pids = { 0 };
    if (has_cgroup)
        jt_cgroup_child_pids(steps->cgroup, step->directory, &pids);
    for (size_t i = 0; i < pids.count; i++) {
        jt_pids_add(all, pids.items[i]);
        if (pids.items[i] != step->keeper && !step->reported) /* only some of its tasks had ended */
            step->tasks_ended = step->whole = false;
    }
    if (step->keeper_io >= 0)
        read_keeper(step);
    if (step->keeper_io >= 0) {
        jt_pids_add(&pids, step->keeper);
        jt_pids_sort_unique(&pids);
    }
    struct jt_sample seen = jt_process_set_read(&step->processes, has_cgroup ? &pids : all, &look);
    free(pids.items);
    if (step->forgetful)
        make_up_for_the_forgotten(step, &seen);
    step->lost_some |= step->processes.had_stray && step->keeper_io >= 0;
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
        if (jt_metrics[metric].process_io || (!has_cgroup && !jt_is_gauge(metric)))
            step->highest.of[metric] = jt_max(step->highest.of[metric], seen.of[metric]);
    return seen;
}

struct jt_sample jt_steps_read_processes(struct jt_steps *steps, struct jt_pids *pids)
{
    struct jt_sample gauges = jt_sample_unknown();
    for (size_t i = 0; i < steps->count; i++) {
        if (steps->items[i]->gone)
            continue;
        struct jt_sample seen = read_step(steps->items[i], pids);
        for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
            if (jt_is_gauge(metric))
                gauges.of[metric] = jt_add(gauges.of[metric], seen.of[metric]);
    }
    jt_pids_sort_unique(pids);
    return gauges;
}

void jt_steps_take_report(struct jt_steps *steps, const struct jt_report *report)
{
    if (!report->last || (steps->named && !is_step(report->step)))
        return;
    struct jt_step *step = step_in(steps, steps->named ? report->step : ".");
    if (jt_known(step->resumed_cpu_us) && !step->watches[0].number) /* it ended while nobody looked */
        steps->unseen_cpu_us -= jt_or(report->of_step.of[JT_CPU_USED], 0) - step->resumed_cpu_us + TEARDOWN_US;
    jt_sample_raise(&step->highest, &report->of_step);
    raise_with_departed(step, &report->of_step);
    step->whole |= jt_known(report->of_step.of[JT_IO_WRITE]);
    step->lost_some |= report->left_behind;
    step->reported = steps->hooked = true;
    note_step(step);
}

/* Slurm's extern step only sleeps, unless a login is adopted into it, which shows as a stray. */
static bool is_placeholder(const struct jt_step *step)
{
    return strcmp(step->directory, PREFIX "extern") == 0 && !step->lost_some;
}

static bool is_whole(const struct jt_step *step)
{
    return (step->whole && !step->lost_some) || is_placeholder(step);
}

static void retire(struct jt_steps *steps, struct jt_step *step)
{
    int64_t *of = step->highest.of;
    if (is_whole(step))
        of[JT_MEMORY_NEED] = jt_max(of[JT_MEMORY_NEED], jt_memory_spike(&step->highest));
    if (step->place == SHARED_PLACE) {
        steps->others_cpu_us = jt_add(steps->others_cpu_us, of[JT_CPU_USED]);
        steps->others_kills = jt_add(steps->others_kills, of[JT_OOM_KILLS]);
    }
    note_step(step);
    jt_sample_add(&steps->ended, &step->highest);
    steps->unhooked |= !step->reported && !is_placeholder(step);
    steps->recorder->facts.io_partial |= !is_whole(step);
    free_step(step);
}

bool jt_steps_retire(struct jt_steps *steps, bool all)
{
    struct jt_recorder *recorder = steps->recorder;
    size_t kept = 0, before = steps->count;
    bool was_partial = recorder->facts.io_partial;
    for (size_t i = 0; i < steps->count; i++) {
        if (all || steps->items[i]->gone)
            retire(steps, steps->items[i]);
        else
            steps->items[kept++] = steps->items[i];
    }
    steps->count = kept;
    if (steps->unseen_cpu_us > CPU_NOISE_US)
        steps->unhooked = recorder->facts.io_partial = true;
    recorder->facts_changed |= recorder->facts.io_partial != was_partial;
    return kept < before;
}

bool jt_steps_in_doubt(const struct jt_steps *steps)
{
    bool doubt = steps->recorder->facts.io_partial || steps->unseen_cpu_us > CPU_NOISE_US;
    for (size_t i = 0; i < steps->count; i++)
        doubt |= steps->items[i]->gone && !is_whole(steps->items[i]);
    return doubt;
}

struct jt_sample jt_steps_total(const struct jt_steps *steps)
{
    struct jt_sample total = steps->ended;
    for (size_t i = 0; i < steps->count; i++)
        jt_sample_add(&total, &steps->items[i]->highest);
    return total;
}

static void keep(struct jt_series *kept, unsigned device, int64_t at, const struct jt_sample *counters)
{
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
        jt_series_add(kept, JT_KEPT_STEP + metric, device, at, counters->of[metric]);
}

void jt_steps_checkpoint(const struct jt_steps *steps, int64_t job_cpu_us, int64_t at, struct jt_series *kept)
{
    for (size_t i = 0; i < steps->count; i++) {
        const struct jt_step *step = steps->items[i];
        struct jt_sample counters = step->highest;
        counters.of[JT_CPU_USED] = jt_or(counters.of[JT_CPU_USED], 0); /* marks the step as living */
        job_cpu_us -= counters.of[JT_CPU_USED];
        if (step->place != SHARED_PLACE)
            keep(kept, steps->named ? (unsigned)step->place + 1 : 1, at, &counters);
    }
    keep(kept, 0, at, steps->named ? &steps->ended : &steps->items[0]->processes.departed);
    jt_series_add(kept, JT_KEPT_ENDED_CPU, 0, at, job_cpu_us);
    jt_series_add(kept, JT_KEPT_UNHOOKED, 0, at, steps->unhooked);
}
