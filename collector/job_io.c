#include "collector/job_io.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/number.h"

enum { ENDED_STEPS = 1 }; /* the device number of those columns, which only a checkpoint has */

void jt_job_io_init(struct jt_job_io *io, const struct jt_series *totals)
{
    *io = (struct jt_job_io){ .sees_storage = jt_io_sees_storage() };
    for (unsigned i = 0; i < JT_IO_COUNTERS; i++) {
        io->resumed.bytes[i] = jt_or(jt_series_last(totals, JT_IO_READ + i, 0), 0);
        io->of_ended_steps.bytes[i] = jt_or(jt_series_last(totals, JT_IO_READ + i, ENDED_STEPS), 0);
    }
}

void jt_job_io_checkpoint(const struct jt_job_io *io, int64_t at, struct jt_series *totals)
{
    for (unsigned i = 0; i < JT_IO_COUNTERS; i++)
        jt_series_add(totals, JT_IO_READ + i, ENDED_STEPS, at, io->of_ended_steps.bytes[i]);
}

static void add(struct jt_io *sum, const struct jt_io *part)
{
    for (size_t i = 0; i < JT_IO_COUNTERS; i++)
        sum->bytes[i] = jt_add(sum->bytes[i], part->bytes[i]);
}

static void retire_steps(struct jt_job_io *io, const struct jt_strings *present)
{
    size_t kept = 0;
    for (size_t i = 0; i < io->step_count; i++) {
        if (jt_strings_find(present, io->steps[i].name)) {
            io->steps[kept++] = io->steps[i];
        } else {
            add(&io->of_ended_steps, &io->steps[i].highest);
            free(io->steps[i].name);
        }
    }
    io->step_count = kept;
}

static struct jt_step_io *step_named(struct jt_job_io *io, const char *name)
{
    for (size_t i = 0; i < io->step_count; i++)
        if (strcmp(io->steps[i].name, name) == 0)
            return &io->steps[i];
    struct jt_step_io *step = JT_PUSH(io->steps, io->step_count);
    step->name = jt_strdup(name);
    return step;
}

static void read_step(struct jt_job_io *io, struct jt_step_io *step, const struct jt_cgroup *cgroup,
                      struct jt_pids *all)
{
    struct jt_pids pids = { 0 };
    struct jt_io sum = { 0 };
    jt_cgroup_step_pids(cgroup, step->name, &pids);
    io->any |= jt_io_add_processes(&pids, &sum);
    for (size_t i = 0; i < JT_IO_COUNTERS; i++)
        step->highest.bytes[i] = jt_max(step->highest.bytes[i], sum.bytes[i]);
    for (size_t i = 0; i < pids.count; i++)
        jt_pids_add(all, pids.items[i]);
    free(pids.items);
}

void jt_job_io_note(struct jt_job_io *io, const struct jt_cgroup *cgroup, struct jt_pids *pids,
                    struct jt_recorder *recorder)
{
    struct jt_strings names = { 0 };
    if (jt_dir_list(cgroup->fd, ".", true, &names) < 0)
        return;
    retire_steps(io, &names);
    struct jt_io total = io->of_ended_steps;
    for (size_t i = 0; i < names.count; i++) {
        struct jt_step_io *step = step_named(io, names.items[i]);
        read_step(io, step, cgroup, pids);
        add(&total, &step->highest);
    }
    jt_strings_free(&names);

    /* Whatever the earlier collector had above what is seen now must have come from steps that ended since. */
    for (size_t i = 0; i < JT_IO_COUNTERS; i++) {
        int64_t missing = jt_max(io->resumed.bytes[i] - total.bytes[i], 0);
        io->of_ended_steps.bytes[i] += missing;
        total.bytes[i] += missing;
        io->resumed.bytes[i] = 0;
    }
    if (io->any)
        jt_io_note(&total, io->sees_storage, recorder);

    /* Where the cgroup counts block I/O, it also has that of orphans. The recorder keeps the higher figure. */
    int64_t read_bytes, write_bytes;
    jt_cgroup_block_io(cgroup, &read_bytes, &write_bytes);
    if (io->sees_storage) {
        jt_recorder_note(recorder, JT_IO_READ, 0, read_bytes);
        jt_recorder_note(recorder, JT_IO_WRITE, 0, write_bytes);
    }
}

void jt_job_io_free(struct jt_job_io *io)
{
    retire_steps(io, &(struct jt_strings){ 0 });
    free(io->steps);
}
