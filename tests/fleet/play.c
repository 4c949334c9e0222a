/* The collectors of all nodes, on the beats of collector/jobs/job.c and collector/main.c. */
#include <inttypes.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "tests/fleet/fleet.h"
#include "tests/fleet/queue.h"

#define YOUTH (30 * JT_SECOND)
#define NEVER INT64_MAX
enum { SELDOM = 6, LAG = 900 }; /* a cgroup comes and goes within LAG after the scheduler's whole second */

struct watched_job {
    struct jt_fleet_run *run; /* NULL if this half of the node is free */
    struct jt_recorder recorder;
    struct jt_fleet_load load;
    struct jt_fleet_totals sent;
    int64_t sample_at, seldom_at, ends_at, sent_until;
    bool doomed;
};

struct collector {
    const struct jt_fleet_node *node;
    unsigned number;
    size_t next_run;
    struct watched_job jobs[2];
    int64_t flush_at;
};

struct player {
    struct jt_fleet *fleet;
    struct jt_fleet_sink *sink;
    int64_t now, from, until;
    size_t next_ended;
    struct jt_buffer records, line;
};

/* The recorder takes its clocks from no argument. */
static int64_t monotonic_ms, wall_ms;

int64_t jt_fleet_monotonic_ms(void)
{
    return monotonic_ms;
}

int64_t jt_fleet_now_ms(void)
{
    return wall_ms;
}

static void set_clocks(const struct player *p, const struct collector *c, int64_t at)
{
    monotonic_ms = at - p->fleet->options->start + c->node->uptime;
    wall_ms = at + c->node->clock_error;
}

static int64_t next_beat(const struct player *p, const struct collector *c, int64_t period)
{
    return p->now + period - (p->now - p->fleet->options->start + c->node->uptime) % period;
}

static uint64_t dice_of(const struct jt_fleet_run *run, const struct collector *c)
{
    uint64_t dice = run->seed + c->number;
    return jt_dice_roll(&dice);
}

static int64_t next_start(const struct player *p, const struct collector *c)
{
    if (c->next_run == c->node->run_count)
        return NEVER;
    const struct jt_fleet_run *run = c->node->runs[c->next_run];
    return run->start + ((run->start - p->fleet->options->start) / JT_SECOND + c->number) * 7919 % LAG;
}

static void begin(struct player *p, struct collector *c)
{
    const struct jt_settings *settings = p->fleet->options->settings;
    struct jt_fleet_run *run = c->node->runs[c->next_run++];
    struct watched_job *job = &c->jobs[run->share == JT_SECOND_HALF];
    struct jt_subject subject = { .token = dice_of(run, c) };
    char id[24];
    snprintf(id, sizeof id, "%" PRId64, run->id);
    jt_subject_set(&subject, settings->text[JT_SET_CLUSTER], id, c->node->host);
    *job = (struct watched_job){ run, .sample_at = p->now, .sent_until = run->start };
    job->doomed = run->node_fails && run->nodes[0] == c->number;
    job->ends_at = run->end + 10 + (int64_t)(subject.token % LAG);
    set_clocks(p, c, p->now);
    jt_recorder_init(&job->recorder, &subject, settings->number[JT_SET_INTERVAL]);
    jt_fleet_load_begin(&job->load, run, subject.token, p->now);
    jt_fleet_load_describe(&job->load, &job->recorder.facts);
    c->flush_at = jt_min(c->flush_at, next_beat(p, c, settings->number[JT_SET_SHIP_INTERVAL]));
}

static void sample(struct player *p, struct collector *c, struct watched_job *job, bool last)
{
    int64_t interval = job->recorder.facts.interval_ms, age = p->now - job->load.began;
    int64_t at = jt_max(p->now + jt_dice_below(&job->load.dice, 4), job->load.at + 1); /* reading takes a moment */
    bool slow = last || p->now >= job->seldom_at;
    job->sample_at = next_beat(p, c, age < YOUTH ? JT_SECOND : interval);
    if (slow)
        job->seldom_at = age + age / 2 < YOUTH ? p->now + age / 2 : next_beat(p, c, SELDOM * interval);
    jt_fleet_load_advance(&job->load, at, slow);
    /* Nobody will get it, unless the recorder ships it again, unrounded, at the job's end. */
    if (c->flush_at < p->from && p->now < job->ends_at - 2 * SELDOM * interval)
        return;
    set_clocks(p, c, at);
    jt_fleet_load_note(&job->load, slow, &job->recorder);
    jt_recorder_sample(&job->recorder);
}

static void flush(struct player *p, struct watched_job *job, bool last)
{
    for (size_t i = 0; p->now >= p->from && i < job->recorder.samples.count; i++)
        p->fleet->values += (int64_t)job->recorder.samples.columns[i].count;
    job->recorder.facts.exact = last;
    (last ? jt_recorder_finish : jt_recorder_flush)(&job->recorder, &p->records);
    job->sent = job->load.totals;
    if (!last)
        job->sent.energy_mj = jt_fleet_load_whole_joules(&job->load) * 1000;
    job->sent_until = last ? job->run->end : job->load.at;
}

static void add_totals(struct jt_fleet_totals *sum, const struct jt_fleet_totals *part)
{
    sum->cpu_us += part->cpu_us;
    sum->read_bytes += part->read_bytes;
    sum->write_bytes += part->write_bytes;
    sum->energy_mj += part->energy_mj;
    sum->gpu_busy_us += part->gpu_busy_us;
    sum->gpu_watched_us += part->gpu_watched_us;
    sum->gpus += part->gpus;
    sum->gpu_loads += part->gpu_loads;
    sum->summed_peak_bytes += part->summed_peak_bytes;
    sum->node_peak_bytes = jt_max(sum->node_peak_bytes, part->node_peak_bytes);
}

static void end(struct player *p, struct collector *c, struct watched_job *job)
{
    sample(p, c, job, true);
    if (!job->doomed)
        flush(p, job, true);
    add_totals(&job->run->actual, &job->load.totals);
    add_totals(&job->run->sent, &job->sent);
    job->run->unsent_ms += jt_max(job->run->end - job->sent_until, 0);
    jt_recorder_free(&job->recorder);
    job->run = NULL;
}

/* Returns when there is more to do. */
static int64_t do_what_is_due(struct player *p, struct collector *c)
{
    int64_t period = p->fleet->options->settings->number[JT_SET_SHIP_INTERVAL], due_at = NEVER;
    while (next_start(p, c) <= p->now)
        begin(p, c);
    bool regular = p->now >= c->flush_at;
    for (struct watched_job *job = c->jobs; job < c->jobs + JT_COUNT(c->jobs); job++) {
        if (job->run && p->now >= job->ends_at)
            end(p, c, job);
        if (!job->run)
            continue;
        if (p->now >= job->sample_at)
            sample(p, c, job, false);
        if (regular)
            flush(p, job, false);
        due_at = jt_min(due_at, jt_min(job->sample_at, job->ends_at));
    }
    c->flush_at = due_at == NEVER ? NEVER : next_beat(p, c, period);
    return jt_min(jt_min(due_at, c->flush_at), next_start(p, c));
}

/* The scheduler tells of a run a second after its end. */
static int tell_of_ends(struct player *p, int64_t until, struct jt_error *err)
{
    for (; p->next_ended < p->fleet->run_count; p->next_ended++) {
        const struct jt_fleet_run *run = p->fleet->runs[p->next_ended];
        int64_t at = run->end + JT_SECOND;
        if (at >= until)
            break;
        if (at < p->from || run->nodes[0] % p->fleet->options->parts != p->fleet->options->part)
            continue;
        jt_fleet_write_jobcomp(p->fleet, run, &p->line);
        p->fleet->job_records++;
        if (jt_fleet_sink_job(p->sink, at, &p->line, err) < 0)
            return -1;
    }
    return 0;
}

static int play(struct player *p, struct collector *collectors, struct jt_queue *queue, struct jt_error *err)
{
    while (queue->count && queue->items[0].at < p->until) {
        struct jt_turn turn = jt_queue_pop(queue);
        struct collector *c = &collectors[turn.who];
        if (tell_of_ends(p, p->now = turn.at, err) < 0)
            return -1;
        jt_queue_push(queue, do_what_is_due(p, c), turn.who);
        if (p->now < p->from)
            p->records.size = 0;
        if (!p->records.size)
            continue;
        p->fleet->messages++;
        p->fleet->bytes += (int64_t)p->records.size;
        if (jt_fleet_sink_records(p->sink, p->now, c->node->host, &p->records, err) < 0)
            return -1;
    }
    return tell_of_ends(p, p->until, err) < 0 ? -1 : jt_fleet_sink_finish(p->sink, err);
}

int jt_fleet_play(struct jt_fleet *fleet, struct jt_error *err)
{
    const struct jt_fleet_options *o = fleet->options;
    struct player p = { fleet, .from = o->start + o->skip, .until = o->start + o->stop };
    struct jt_queue queue = { 0 };
    if (!(p.sink = jt_fleet_sink_open(o, &p.from, err)))
        return -1;
    struct collector *collectors = jt_alloc((size_t)o->nodes, sizeof *collectors);
    for (int64_t i = o->part; i < o->nodes; i += o->parts) {
        struct collector *c = &collectors[i];
        *c = (struct collector){ &fleet->nodes[i], (unsigned)i, .flush_at = NEVER };
        while (c->next_run < c->node->run_count && c->node->runs[c->next_run]->end + JT_SECOND < p.from)
            c->next_run++;
        jt_queue_push(&queue, next_start(&p, c), c->number);
    }
    int result = play(&p, collectors, &queue, err);
    for (int64_t i = 0; i < 2 * o->nodes; i++)
        if (collectors[i / 2].jobs[i % 2].run)
            jt_recorder_free(&collectors[i / 2].jobs[i % 2].recorder);
    jt_fleet_sink_close(p.sink);
    jt_buffer_free(&p.records);
    jt_buffer_free(&p.line);
    free(collectors);
    free(queue.items);
    return result;
}
