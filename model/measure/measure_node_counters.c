/* Counters of the whole node: file systems, networks and energy. */
#include "lib/base/number.h"
#include "model/measure/measure_parts.h"
#include "model/measure/walk.h"

/* The job before may linger for a moment. Up to this share of the time, such moments are only left out. */
#define BRIEFLY_SHARED 0.01

static bool had_it_alone(const struct jt_slices *slices)
{
    struct jt_walk shared = JT_WALK(slices, JT_NODE_SHARED, .once = true);
    int64_t shared_us = jt_walk_count(shared);
    return shared_us == 0 || jt_ratio(shared_us, jt_walk_length(shared)) / 1000 <= BRIEFLY_SHARED;
}

/* How much the walk's current column rose between samples that had another job on the node. */
static int64_t counted_while_shared(const struct jt_walk *walk)
{
    const struct jt_column *shared = jt_series_find(&walk->observation->series, JT_NODE_SHARED, 0);
    int64_t total = 0, value = 0;
    for (size_t i = 0; shared && i < shared->count; i++) {
        const struct jt_point *point = &shared->points[i];
        int64_t from = jt_max(i ? point[-1].at : JT_UNKNOWN, walk->from), to = jt_min(point->at, walk->to);
        if (point->value > value && from < to)
            total += jt_walk_rise(&(struct jt_walk){ .observation = walk->observation, .from = from, .to = to },
                                  walk->column);
        value = jt_max(value, point->value);
    }
    return total;
}

static int64_t counted(const struct jt_slices *slices, enum jt_metric metric, unsigned devices, bool own)
{
    int64_t total = JT_UNKNOWN;
    for (unsigned device = 0; device < devices; device++) {
        struct jt_walk walk = JT_WALK(slices, metric, .device = device, .once = true);
        int64_t amount = jt_walk_count(walk);
        while (own && jt_walk_skim(&walk))
            amount -= counted_while_shared(&walk);
        total = jt_add(total, amount);
    }
    return total;
}

void jt_measure_node_counters(struct jt_use *use, struct jt_counters *counters, const struct jt_slices *slices)
{
    bool alone = had_it_alone(slices);
    int64_t read = counted(slices, JT_NODE_FS_READ, JT_FILE_SYSTEMS, alone);
    int64_t written = counted(slices, JT_NODE_FS_WRITE, JT_FILE_SYSTEMS, alone);
    int64_t metadata = counted(slices, JT_NODE_FS_METADATA, JT_FILE_SYSTEMS, alone);
    counters->received_bytes = counted(slices, JT_NODE_RECEIVED, JT_NETWORKS, alone);
    counters->sent_bytes = counted(slices, JT_NODE_SENT, JT_NETWORKS, alone);
    counters->node_energy_mj = counted(slices, JT_NODE_ENERGY, 1, alone);
    if (!alone) {
        counters->shared_read_bytes = read;
        counters->shared_write_bytes = written;
        counters->shared_metadata_operations = metadata;
        counters->network_shared = jt_known(jt_max(counters->received_bytes, counters->sent_bytes));
        counters->energy_shared = jt_known(counters->node_energy_mj);
        return;
    }
    counters->metadata_operations = metadata;
    use->energy_mj = jt_add(use->energy_mj, counters->node_energy_mj);
    if (jt_known(jt_max(use->io_read_bytes, use->io_write_bytes)) || !jt_known(jt_max(read, written)))
        return;
    use->io_read_bytes = read;
    use->io_write_bytes = written;
    counters->io_from_node = true;
    counters->io_partial |= jt_walk_count(JT_WALK(slices, JT_NODE_SHARED, .once = true)) > 0;
}
