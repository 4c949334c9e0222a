#include "collector/process/tree_memory.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

#define NEGLIGIBLE (4 * JT_MIB)
#define STALE (5 * JT_SECOND) /* writing to inherited pages needs memory without changing a resident size */

struct estimate {
    int64_t need;
    int64_t naive; /* the most that it could be */
    int64_t least;
};

static struct estimate estimate(const struct jt_tree_memory *memory, const struct jt_tree *tree)
{
    int64_t anonymous = 0, all_anonymous = 0, all_shared = 0, most_shared = 0, unforked = 0, most_anonymous = 0;
    for (const struct jt_process *p = tree->processes; p < tree->processes + tree->count; p++) {
        anonymous += jt_max(p->anonymous - p->anonymous_of_others, 0);
        unforked += p->forked ? 0 : p->anonymous;
        all_anonymous += p->anonymous;
        all_shared += p->shared;
        most_anonymous = jt_max(most_anonymous, p->anonymous);
        most_shared = jt_max(most_shared, p->shared);
    }
    int64_t least_anonymous = jt_max(unforked, most_anonymous);
    return (struct estimate){
        .need = jt_max(anonymous, least_anonymous) + jt_max(most_shared, jt_min(memory->shared_once, all_shared)),
        .naive = all_anonymous + all_shared,
        .least = least_anonymous + most_shared,
    };
}

static bool is_near(int64_t a, int64_t b)
{
    return llabs(a - b) <= NEGLIGIBLE + jt_max(a, b) / 50;
}

/* Shares shift when a process maps or drops pages, so a reading counts only if none did meanwhile. */
static bool held_still(const struct jt_tree *tree)
{
    for (const struct jt_process *p = tree->processes; p < tree->processes + tree->count; p++) {
        char status[8192];
        jt_process_peek(p->pid, "status", status, sizeof status);
        int64_t anonymous = jt_or(jt_process_bytes(status, "RssAnon:"), 0);
        if (!is_near(jt_or(jt_process_bytes(status, "RssShmem:"), 0), p->shared) ||
            (anonymous < p->anonymous && !is_near(anonymous, p->anonymous)))
            return false;
    }
    return true;
}

static void correct(struct jt_tree_memory *memory, struct jt_tree *tree, int64_t naive)
{
    int64_t *of_others = jt_alloc(tree->count, sizeof *of_others), shared = 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct jt_process *p = &tree->processes[i];
        char rollup[2048];
        of_others[i] = p->anonymous_of_others;
        /* A newborn may be between vfork and exec, and would show its parent's pages as its own. */
        if ((p->forked && p->sightings < 2) || !jt_process_peek(p->pid, "smaps_rollup", rollup, sizeof rollup))
            continue;
        int64_t own = jt_process_bytes(rollup, "Pss_Anon:"); /* since Linux 5.3 */
        if (jt_known(own))
            of_others[i] = jt_max(jt_or(jt_process_bytes(rollup, "Anonymous:"), 0) - own, 0);
        shared += jt_or(jt_process_bytes(rollup, "Pss_Shmem:"), 0);
    }
    if (held_still(tree)) {
        for (size_t i = 0; i < tree->count; i++)
            tree->processes[i].anonymous_of_others = of_others[i];
        *memory = (struct jt_tree_memory){ shared, naive, jt_monotonic_ms() };
    }
    free(of_others);
}

int64_t jt_tree_memory_need(struct jt_tree_memory *memory, struct jt_tree *tree, bool may_correct)
{
    bool newborns = false;
    for (struct jt_process *p = tree->processes; p < tree->processes + tree->count; p++) {
        if (!p->forked || p->sightings > 1)
            continue;
        const struct jt_process *parent = jt_tree_find(tree, p->parent);
        p->anonymous_of_others = parent ? jt_min(p->anonymous, parent->anonymous) : 0;
        newborns |= p->anonymous_of_others > NEGLIGIBLE;
    }
    if (newborns)
        memory->naive_then = 0;
    struct estimate now = estimate(memory, tree);
    bool outdated = !is_near(now.naive, memory->naive_then) || jt_monotonic_ms() - memory->corrected_at > STALE;
    if (!may_correct || is_near(now.naive, now.least) || !outdated)
        return now.need;
    correct(memory, tree, newborns ? 0 : now.naive);
    return estimate(memory, tree).need;
}
