/* A node's steps, programs and ranks. */
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/measure/measure_parts.h"
#include "model/measure/walk.h"

/* One member for each name of the list that has a column in this slice. */
static void add_named(struct jt_members *members, const struct jt_slices *one, const char *list, bool steps)
{
    for (unsigned place = 0; list && *list; place++) {
        size_t length = strcspn(list, ",");
        int64_t cpu_us = jt_walk_count(JT_WALK(one, steps ? JT_STEP_CPU : JT_PROGRAM_CPU, .device = place));
        int64_t peak = steps ? jt_walk_peak(JT_WALK(one, JT_STEP_MEMORY_PEAK, .device = place)) : JT_UNKNOWN;
        int64_t kills = steps ? jt_walk_count(JT_WALK(one, JT_STEP_OOM_KILLS, .device = place)) : JT_UNKNOWN;
        if (length && jt_known(jt_max(cpu_us, jt_max(peak, kills)))) {
            struct jt_member *member = jt_members_push(members);
            member->name = jt_format("%.*s", (int)length, list);
            member->cpu_us = cpu_us;
            member->memory_peak_bytes = peak;
            member->oom_kills = kills;
        }
        list += length + (list[length] == ',');
    }
}

void jt_measure_members(struct jt_detail *detail, const struct jt_slices *slices)
{
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_slices one = { &slices->items[i], 1 };
        const struct jt_event *facts = &slices->items[i].observation->facts;
        add_named(&detail->steps, &one, facts->steps, true);
        add_named(&detail->programs, &one, facts->programs, false);
        if (!jt_known(facts->rank))
            continue;
        struct jt_member *rank = jt_members_push(&detail->ranks);
        rank->rank = facts->rank;
        rank->cpu_us = jt_walk_count(JT_WALK(&one, JT_CPU_USED));
        rank->memory_peak_bytes = jt_walk_peak(JT_WALK(&one, JT_MEMORY_NEED));
        rank->exit_code = facts->exit_code;
    }
    jt_members_sort(&detail->steps);
    jt_members_sort(&detail->programs);
    jt_members_sort(&detail->ranks);
}
