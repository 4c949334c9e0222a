#include "model/run/stated_use.h"

#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "model/run/sched_steps.h"

/* More than these is a fault of the record. */
#define NODE_MEMORY_MAX (64 * 1024 * JT_GIB)
#define NODE_WATTS_MAX 200000

static bool states_memory(const struct jt_sched_record *s)
{
    return jt_known(s->stated_memory_bytes) || jt_known(s->stated_least_bytes) || jt_known(s->stated_most_bytes);
}

/* A scheduler that measures nothing writes a CPU time of zero, and only a memory figure tells that it did measure.
 * Readers without a version lost that sign, and took any of the memory's bounds for its peak. */
void jt_stated_use_weigh(struct jt_sched_record *s)
{
    bool old = !jt_known(s->reader_version);
    if (s->stated_cpu_us == 0 && (old || !states_memory(s)))
        s->stated_cpu_us = JT_UNKNOWN;
    s->stated_in_doubt = old && jt_known(s->stated_memory_bytes);
}

bool jt_stated_use_is_known(const struct jt_sched_record *s)
{
    return jt_known(s->stated_cpu_us) || states_memory(s);
}

void jt_stated_use_forget(struct jt_sched_record *s)
{
    s->stated_cpu_us = s->stated_memory_bytes = s->stated_least_bytes = s->stated_most_bytes = JT_UNKNOWN;
    s->stated_gpu_busy_ms = s->stated_gpu_memory_bytes = s->stated_joules = JT_UNKNOWN;
    s->stated_oom = s->stated_kill = s->stated_in_doubt = false;
}

/* Resizes. */

#define AT(record, offset) (*(int64_t *)((char *)(record) + (offset)))
#define PLACE(member) offsetof(struct jt_sched_record, member)

static int64_t held_time(const struct jt_sched_record *phase, size_t held)
{
    return jt_or(jt_scale(AT(phase, held), phase->elapsed_ms, JT_SECOND), 0);
}

/* The phases share a total as they share what was held. `used` and `held` are the places of those members. */
static void share(struct jt_sched_record *phases, size_t count, int64_t total, size_t used, size_t held)
{
    int64_t whole = 0, before = 0;
    for (size_t i = 0; i < count; i++)
        whole = jt_add(whole, held_time(&phases[i], held));
    for (size_t i = 0; i < count && jt_known(total); i++) {
        int64_t after = jt_add(before, held_time(&phases[i], held));
        if (whole)
            AT(&phases[i], used) = jt_scale(total, after, whole) - jt_scale(total, before, whole);
        else
            AT(&phases[i], used) = i ? 0 : total;
        before = after;
    }
}

void jt_stated_cpu_share(struct jt_sched_record *phases, size_t count, int64_t used_us)
{
    share(phases, count, used_us, PLACE(stated_cpu_us), PLACE(cpus));
}

static void share_totals(struct jt_sched_record *phases, size_t count)
{
    int64_t cpu_us = JT_UNKNOWN, gpu_ms = JT_UNKNOWN;
    for (size_t i = 0; i < count; i++) {
        cpu_us = jt_add(cpu_us, phases[i].stated_cpu_us);
        gpu_ms = jt_add(gpu_ms, phases[i].stated_gpu_busy_ms);
    }
    jt_stated_cpu_share(phases, count, cpu_us);
    share(phases, count, gpu_ms, PLACE(stated_gpu_busy_ms), PLACE(gpus));
}

/* A step outlives the phase under which it is listed, so a peak may have come in any later one. Only the last
 * phase's own steps surely lie within it. */
static void bound_memory(struct jt_sched_record *phases, size_t count)
{
    int64_t most = JT_UNKNOWN;
    bool unbounded = false, in_doubt = false;
    for (struct jt_sched_record *s = phases; s < phases + count; s++) {
        int64_t own = jt_or(s->stated_memory_bytes, s->stated_most_bytes);
        unbounded |= states_memory(s) && !jt_known(own);
        in_doubt |= s->stated_in_doubt;
        most = jt_add(most, own);
        s->stated_least_bytes =
            s == &phases[count - 1] ? jt_or(s->stated_memory_bytes, s->stated_least_bytes) : JT_UNKNOWN;
        s->stated_memory_bytes = JT_UNKNOWN;
        s->stated_most_bytes = unbounded ? JT_UNKNOWN : most;
        s->stated_in_doubt = in_doubt;
    }
}

/* A kill belongs to the phase in which its step ended. */
static void move_kills(struct jt_sched_record *phases, size_t count)
{
    struct jt_sched_step step;
    jt_fields_init(jt_sched_step_fields, &step);
    for (size_t i = count - 1; i-- > 0;) {
        if (!phases[i].stated_oom || !phases[i].steps)
            continue;
        phases[i].stated_oom = phases[i].steps_omitted > 0;
        for (const char *cursor = phases[i].steps; jt_sched_steps_next(&cursor, &step);) {
            size_t in = i;
            while (in + 1 < count && jt_or(step.ended_at, INT64_MAX) > phases[in].ended_at)
                in++;
            phases[in].stated_oom |= jt_text_equal(step.state, "out_of_memory");
        }
    }
}

static bool is_resized_into(const struct jt_sched_record *before, const struct jt_sched_record *after)
{
    return jt_text_equal(before->state, "resizing") && jt_known(before->ended_at) && jt_known(after->ended_at) &&
           after->started_at >= before->ended_at && after->started_at <= before->ended_at + JT_MINUTE;
}

void jt_stated_use_share(struct jt_sched_records *runs)
{
    for (size_t first = 0, count; first < runs->count; first += count) {
        struct jt_sched_record *phases = &runs->items[first];
        count = 1;
        while (first + count < runs->count && is_resized_into(&phases[count - 1], &phases[count]))
            count++;
        if (count == 1)
            continue;
        share_totals(phases, count);
        bound_memory(phases, count);
        move_kills(phases, count);
    }
}

/* From a record to a run's use. */

static void apply_cpu(struct jt_run *run)
{
    const struct jt_sched_record *record = &run->record;
    struct jt_use *use = &run->use;
    /* Steps outlive their job a little, and a CPU may be a core with two threads. More than that is a fault. */
    int64_t most = jt_scale(2 * jt_or(record->cpus, 0), (record->elapsed_ms + JT_MINUTE) * 1000, 1);
    /* Slurm misses the children of a step that was killed, so even partial samples may show more than it does. */
    if (!jt_known(record->stated_cpu_us) || record->stated_cpu_us > most ||
        (jt_known(use->cpu_used_us) && (!use->cpu_partial || use->cpu_used_us >= record->stated_cpu_us)))
        return;
    int64_t available = jt_scale(jt_run_usable_cores_ppm(run), record->elapsed_ms, JT_SECOND);
    use->cpu_used_us = record->stated_cpu_us;
    use->cpu_available_us = available > 0 ? available : JT_UNKNOWN;
    use->cpu_capped_us = available > 0 ? jt_min(record->stated_cpu_us, available) : JT_UNKNOWN;
    use->cpu_partial = false;
    use->cpu_stated = true;
}

static void apply_memory(struct jt_use *use, const struct jt_sched_record *record, int64_t nodes)
{
    int64_t peak = record->stated_memory_bytes;
    int64_t largest = jt_or(peak, jt_max(record->stated_least_bytes, record->stated_most_bytes));
    if (jt_known(use->memory_peak_bytes) || !jt_known(largest) || largest / nodes > NODE_MEMORY_MAX)
        return;
    if (jt_known(peak)) {
        use->memory_peak_bytes = peak;
        use->memory_node_peak_bytes = record->nodes == 1 ? peak : JT_UNKNOWN;
    } else if (!jt_known(use->memory_bound_bytes)) {
        use->memory_least_bytes = record->stated_least_bytes;
        use->memory_bound_bytes = record->stated_most_bytes;
    } else { /* the kernel's bound is the better one */
        return;
    }
    use->memory_partial = false;
    use->memory_stated = true;
    use->memory_in_doubt = record->stated_in_doubt;
}

static void apply_gpus(struct jt_use *use, const struct jt_sched_record *record)
{
    if (record->gpus <= 0 || use->gpus_measured > 0 || jt_known(use->gpu_memory_peak_bytes))
        return;
    int64_t load_ppm = jt_scale(record->stated_gpu_busy_ms, JT_MILLION, record->ended_at - record->started_at);
    if (jt_known(load_ppm)) {
        use->gpus_measured = record->gpus;
        use->gpu_load_ppm = jt_min(load_ppm, record->gpus * JT_MILLION);
    }
    use->gpu_memory_peak_bytes = record->stated_gpu_memory_bytes;
    use->gpu_stated = jt_known(load_ppm) || jt_known(use->gpu_memory_peak_bytes);
}

/* Where a collector saw the run, it knows which energy is the job's own. */
static void apply_energy(struct jt_run *run, int64_t nodes)
{
    const struct jt_sched_record *record = &run->record;
    bool seen = run->detail && (run->detail->counters.energy_shared || jt_known(run->use.energy_mj));
    int64_t most = jt_scale(nodes * NODE_WATTS_MAX, record->ended_at - record->started_at + JT_MINUTE, JT_SECOND);
    if (seen || record->stated_joules <= 0 || record->stated_joules > most)
        return;
    run->use.energy_mj = jt_scale(record->stated_joules, 1000, 1);
    run->use.energy_stated = true;
}

void jt_stated_use_apply(struct jt_run *run)
{
    const struct jt_sched_record *record = &run->record;
    int64_t nodes = jt_max(jt_or(record->nodes, record->cpus), 1);
    if (!jt_known(record->ended_at))
        return;
    apply_cpu(run);
    apply_memory(&run->use, record, nodes);
    apply_gpus(&run->use, record);
    apply_energy(run, nodes);
}

void jt_stated_use_weigh_run(struct jt_run *run)
{
    struct jt_use *use = &run->use;
    jt_stated_use_weigh(&run->record);
    use->memory_in_doubt = use->memory_stated;
    if (!use->cpu_stated || jt_known(run->record.stated_cpu_us))
        return;
    use->cpu_used_us = use->cpu_capped_us = use->cpu_available_us = JT_UNKNOWN;
    use->cpu_stated = false;
}

/* What may be concluded. */

bool jt_stated_use_fits_one_node(const struct jt_run *run)
{
    int64_t nodes = run->node_count ? (int64_t)run->node_count : run->record.nodes;
    return run->use.cpu_stated && nodes > 1 && jt_use_cpu_efficiency(&run->use) * (double)nodes < 1.05;
}

/* Slurm kills the steps of a job that does not end by itself. */
static bool steps_were_killed(const struct jt_run *run)
{
    const char *state = run->record.state;
    bool by_itself = !state || jt_text_equal(state, "completed") || jt_text_equal(state, "failed") ||
                     jt_text_equal(state, "resizing");
    return run->record.stated_kill || (!by_itself && jt_text_equal(jt_run_scheduler(run), "slurm"));
}

bool jt_stated_cpu_is_a_bound(const struct jt_run *run)
{
    return run->use.cpu_stated && (steps_were_killed(run) || jt_stated_use_fits_one_node(run));
}

int64_t jt_stated_memory_at_most(const struct jt_run *run)
{
    const struct jt_use *use = &run->use;
    /* Only sacct lists steps, which show whether the other nodes were measured. */
    bool nodes_unseen = !jt_text_equal(run->record.source, "sacct") && jt_stated_use_fits_one_node(run);
    if (!use->memory_stated || use->memory_in_doubt || nodes_unseen)
        return JT_UNKNOWN;
    return jt_or(use->memory_peak_bytes, use->memory_bound_bytes);
}
