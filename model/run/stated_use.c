#include "model/run/stated_use.h"

#include "lib/base/number.h"
#include "lib/base/units.h"

#define NODE_MEMORY_MAX (64 * 1024 * JT_GIB) /* more is a fault of the record */

static int64_t usable_cores_ppm(const struct jt_run *run)
{
    int64_t cores_ppm = JT_UNKNOWN;
    for (size_t i = 0; i < run->node_count; i++)
        cores_ppm = jt_add(cores_ppm, run->nodes[i].cores_ppm);
    return jt_or(cores_ppm, run->charge.parts[0].cores_ppm); /* a run that names no hosts has one part */
}

static void use_stated_cpu(struct jt_run *run)
{
    const struct jt_sched_record *record = &run->record;
    struct jt_use *use = &run->use;
    /* Steps outlive their job a little, and a CPU may be a core with two threads. More than that is a fault. */
    int64_t most = jt_scale(2 * jt_or(record->cpus, 0), (record->elapsed_ms + JT_MINUTE) * 1000, 1);
    /* Slurm misses the children of a step that was killed, so what the collectors saw of a part may be more. */
    if (!jt_known(record->stated_cpu_us) || record->stated_cpu_us > most ||
        (jt_known(use->cpu_used_us) && (!use->cpu_partial || use->cpu_used_us >= record->stated_cpu_us)))
        return;
    int64_t available = jt_scale(usable_cores_ppm(run), record->elapsed_ms, JT_SECOND);
    use->cpu_used_us = record->stated_cpu_us;
    use->cpu_available_us = available > 0 ? available : JT_UNKNOWN;
    use->cpu_capped_us = available > 0 ? jt_min(record->stated_cpu_us, available) : JT_UNKNOWN;
    use->cpu_partial = false;
    use->cpu_stated = true;
}

void jt_use_what_was_stated(struct jt_run *run)
{
    const struct jt_sched_record *record = &run->record;
    struct jt_use *use = &run->use;
    int64_t nodes = jt_max(jt_or(record->nodes, record->cpus), 1);
    if (!jt_known(record->ended_at))
        return;
    use_stated_cpu(run);
    if (jt_known(use->memory_peak_bytes) || !jt_known(record->stated_memory_bytes) ||
        record->stated_memory_bytes / nodes > NODE_MEMORY_MAX)
        return;
    use->memory_peak_bytes = record->stated_memory_bytes;
    use->memory_node_peak_bytes = record->nodes == 1 ? record->stated_memory_bytes : JT_UNKNOWN;
    use->memory_partial = false;
    use->memory_stated = true;
}
