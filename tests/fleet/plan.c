/* The scheduler: each job in turn takes the nodes of its kind that are free first. */
#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "tests/fleet/fleet.h"
#include "tests/fleet/queue.h"

#define TURNAROUND (3 * JT_SECOND)
#define REBOOT (2 * JT_MINUTE)
#define ID_REST (11 * JT_MINUTE) /* an id that came back sooner could be taken for the same job */
enum { USERS = 500 };

struct planner {
    struct jt_fleet *fleet;
    uint64_t dice;
    struct jt_queue free_nodes[2]; /* CPU, APU */
    int64_t end, *id_free_at, last_id, extra_ids;
};

double jt_dice_spread(uint64_t *dice, double least, double most)
{
    return least * pow(most / least, jt_dice_between(dice, 0, 1));
}

unsigned jt_fleet_cpus(const struct jt_fleet_run *run)
{
    return (run->apu ? 96 : 64) / (run->share ? 2 : 1);
}

unsigned jt_fleet_gpus(const struct jt_fleet_run *run)
{
    return (run->apu ? JT_FLEET_GPUS : 0) / (run->share ? 2 : 1);
}

int64_t jt_fleet_memory(const struct jt_fleet_run *run)
{
    return (run->share ? 110 : 220) * JT_GIB;
}

static int64_t whole_seconds(int64_t time)
{
    return time / JT_SECOND * JT_SECOND;
}

static void make_nodes(struct planner *p)
{
    const struct jt_fleet_options *o = p->fleet->options;
    int64_t apus = jt_scale(o->nodes, o->apu_percent, 100);
    p->fleet->nodes = jt_alloc((size_t)o->nodes, sizeof *p->fleet->nodes);
    for (unsigned i = 0; i < o->nodes; i++) {
        struct jt_fleet_node *node = &p->fleet->nodes[i];
        node->apu = i < apus;
        snprintf(node->host, sizeof node->host, "%s%06u", node->apu ? "apu" : "cpu", i);
        node->uptime = JT_HOUR + jt_dice_below(&p->dice, 30 * JT_DAY);
        node->clock_error = jt_dice_below(&p->dice, 2 * o->skew + 1) - o->skew;
        jt_queue_push(&p->free_nodes[node->apu], o->start, i);
    }
}

/* Ids come round as with Slurm's MaxJobId. If all are taken, it makes up a higher one. */
static int64_t next_id(struct planner *p, int64_t submit)
{
    int64_t ids = p->fleet->options->job_ids;
    for (int64_t tried = 0; tried < ids; tried++) {
        p->last_id = p->last_id % ids + 1;
        if (p->id_free_at[p->last_id] <= submit)
            return p->last_id;
    }
    return ids + ++p->extra_ids;
}

static void append(struct jt_fleet_run ***runs, size_t *count, struct jt_fleet_run *run)
{
    *runs = jt_grow(*runs, *count, sizeof(struct jt_fleet_run *));
    (*runs)[(*count)++] = run;
}

static void add_run(struct planner *p, const struct jt_fleet_run *model)
{
    struct jt_fleet *fleet = p->fleet;
    struct jt_fleet_run *run = jt_alloc(1, sizeof *run);
    append(&fleet->runs, &fleet->run_count, run);
    *run = *model;
    run->seed = jt_dice_roll(&p->dice);
    run->nodes = jt_alloc(run->node_count, sizeof *run->nodes);
    for (unsigned i = 0; i < run->node_count; i++) {
        struct jt_fleet_node *node = &fleet->nodes[run->nodes[i] = model->nodes[i]];
        append(&node->runs, &node->run_count, run);
    }
    if (run->id <= fleet->options->job_ids)
        p->id_free_at[run->id] = run->end + ID_REST;
}

/* Two jobs start together on the halves of a node, and the second ends first. */
static void add_halves(struct planner *p, struct jt_fleet_run run)
{
    double length = (double)(run.end - run.start) * jt_dice_between(&p->dice, 0.5, 1);
    run.share = JT_FIRST_HALF;
    run.shared_until = run.start + whole_seconds((int64_t)length) + JT_SECOND;
    add_run(p, &run);
    run.share = JT_SECOND_HALF;
    run.id = next_id(p, run.submit);
    run.user = (unsigned)jt_dice_below(&p->dice, USERS);
    run.end = run.shared_until;
    add_run(p, &run);
}

/* The job is requeued, and runs again once the node is back. Returns when the nodes are free. */
static int64_t add_failure(struct planner *p, struct jt_fleet_run run)
{
    int64_t length = run.end - run.start;
    run.node_fails = true;
    run.end = run.start + whole_seconds(length / 2 + jt_dice_below(&p->dice, length / 2)) + JT_SECOND;
    add_run(p, &run);
    if (run.end + REBOOT + length > p->end)
        return run.end + REBOOT;
    run.node_fails = false;
    run.submit = run.end + JT_SECOND;
    run.start = run.end + REBOOT;
    run.end = run.start + length;
    add_run(p, &run);
    return run.end;
}

/* Returns when the nodes are free. */
static int64_t add_job(struct planner *p, struct jt_fleet_run run)
{
    const struct jt_fleet_options *o = p->fleet->options;
    int64_t length = llround(jt_dice_spread(&p->dice, (double)o->job_length.least, (double)o->job_length.most));
    run.end = jt_min(run.start + whole_seconds(length), p->end);
    run.id = next_id(p, run.submit);
    run.user = (unsigned)jt_dice_below(&p->dice, USERS);
    if (jt_dice_below(&p->dice, 100) < o->reboot_percent)
        return add_failure(p, run);
    if (run.node_count == 1 && jt_dice_below(&p->dice, 100) < o->half_percent)
        add_halves(p, run);
    else
        add_run(p, &run);
    return run.end;
}

/* Twice the width is a quarter as likely to be reached. */
static unsigned draw_width(struct planner *p, size_t available)
{
    struct jt_range range = p->fleet->options->job_nodes;
    int64_t width = (int64_t)((double)range.least / sqrt(jt_dice_between(&p->dice, 1e-12, 1)));
    return (unsigned)jt_min(jt_min(width, range.most), (int64_t)available);
}

/* Nodes that have no time left for the job leave the queue. */
static void schedule(struct planner *p, bool apu, int64_t submit)
{
    struct jt_queue *queue = &p->free_nodes[apu];
    struct jt_fleet_run run = { .apu = apu, .start = submit, .node_count = draw_width(p, queue->count) };
    run.submit = p->fleet->options->jobs_per_day ? submit : queue->items[0].at;
    run.nodes = jt_alloc(run.node_count, sizeof *run.nodes);
    for (unsigned i = 0; i < run.node_count; i++) {
        struct jt_turn turn = jt_queue_pop(queue);
        run.nodes[i] = turn.who;
        run.start = jt_max(run.start, turn.at);
    }
    int64_t free_at = add_job(p, run) + TURNAROUND;
    for (unsigned i = 0; free_at + JT_SECOND <= p->end && i < run.node_count; i++)
        jt_queue_push(queue, free_at, run.nodes[i]);
    free(run.nodes);
}

static int by_end(const void *left, const void *right)
{
    const struct jt_fleet_run *a = *(struct jt_fleet_run *const *)left, *b = *(struct jt_fleet_run *const *)right;
    return a->end != b->end ? jt_compare(a->end, b->end) : jt_compare(a->id, b->id);
}

void jt_fleet_plan(struct jt_fleet *fleet)
{
    const struct jt_fleet_options *o = fleet->options;
    struct planner p = { fleet, (uint64_t)o->seed, .end = whole_seconds(o->start + o->span) };
    struct jt_queue *cpus = &p.free_nodes[0], *apus = &p.free_nodes[1];
    p.id_free_at = jt_alloc((size_t)o->job_ids + 1, sizeof *p.id_free_at);
    make_nodes(&p);
    for (double waited = 0; cpus->count + apus->count;) {
        int64_t submit = whole_seconds(o->start + (int64_t)waited);
        if (submit >= p.end)
            break;
        size_t before = fleet->run_count;
        schedule(&p, jt_dice_below(&p.dice, (int64_t)(cpus->count + apus->count)) < (int64_t)apus->count, submit);
        for (; o->jobs_per_day && before < fleet->run_count; before++)
            waited -= log(jt_dice_between(&p.dice, 1e-12, 1)) * (double)JT_DAY / (double)o->jobs_per_day;
    }
    jt_sort(fleet->runs, fleet->run_count, sizeof(struct jt_fleet_run *), by_end);
    free(p.id_free_at);
    free(cpus->items);
    free(apus->items);
}

void jt_fleet_free(struct jt_fleet *fleet)
{
    for (size_t i = 0; i < fleet->run_count; i++) {
        free(fleet->runs[i]->nodes);
        free(fleet->runs[i]);
    }
    for (int64_t i = 0; i < fleet->options->nodes; i++)
        free(fleet->nodes[i].runs);
    free(fleet->runs);
    free(fleet->nodes);
}
