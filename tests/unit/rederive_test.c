/* Stored runs that are derived again under other rules, without samples, equal those derived from samples. */
#include "tests/unit/scene.h"

#include <glib.h>

#include "model/findings/findings.h"
#include "model/run/run_row.h"

#define ONE_OF(dice, type, ...) \
    ((type[]){ __VA_ARGS__ })[chance(dice, sizeof((type[]){ __VA_ARGS__ }) / sizeof(type))]

enum { SCENES = 600 };

/* One node's part of a job. Each choice lies on one side of some finding's threshold. */
static struct seen draw_node(uint64_t *dice, int from, int to, int64_t gpus)
{
    int seconds = to - from;
    struct seen seen = { .from = from, .to = to, .gpus = gpus };
    seen.busy_cores = ONE_OF(dice, double, 0, 0.5, 1, 2, 4, 4, 7.5);
    seen.busy_until = ONE_OF(dice, int, 0, 0, 0, seconds / 4, seconds * 3 / 4);
    seen.gpu_load[0] = ONE_OF(dice, double, 0, 0.1, 0.9, 0.9);
    seen.gpu_load[1] = ONE_OF(dice, double, 0, 0.1, 0.9, 0.9);
    seen.gpus_busy_until = ONE_OF(dice, int, 0, seen.busy_until, seconds / 2);
    seen.cpus = ONE_OF(dice, int64_t, 0, 8, 8, 8);
    seen.cores = ONE_OF(dice, int64_t, 4, 8);
    seen.node_cpus = ONE_OF(dice, int64_t, 8, 64, 64);
    seen.quota_ppm = ONE_OF(dice, int64_t, 0, 0, 0, 2500000);
    seen.bound = ONE_OF(dice, int64_t, 0, 2 * JT_GIB);
    seen.apu = gpus && !chance(dice, 3);
    seen.rank_from_1 = !chance(dice, 5);
    seen.exact = chance(dice, 2);
    double growth = ONE_OF(dice, double, 0, 0, 0, 11.0 * JT_GIB / seconds);
    int64_t need = ONE_OF(dice, int64_t, JT_GIB, JT_GIB, 15 * JT_GIB);
    seen.more[0] = (struct more){ JT_MEMORY_NEED, growth, need };
    seen.more[1] =
        (struct more){ JT_THREADS_READY, ONE_OF(dice, double, 0, 0, 0.007), ONE_OF(dice, int, 1, 4, 40) };
    seen.more[2] = (struct more){ JT_THREADS_BLOCKED, 0, ONE_OF(dice, int, 0, 0, 0, 3) };
    seen.more[3] =
        ONE_OF(dice, struct more, { JT_IO_READ, 1e6, .until = seconds / 2 }, { JT_IO_READ },
               { JT_CPU_THROTTLED, 5e5 }, { JT_OOM_KILLS, 0.01 }, { JT_NODE_SHARED }, { JT_NODE_SHARED });
    seen.more[4] = (struct more){ JT_NODE_FS_METADATA, ONE_OF(dice, double, 0, 0, 5000) };
    return seen;
}

static void draw_record(struct scene *scene, uint64_t *dice, int from, int to, int64_t nodes, int64_t gpus)
{
    const char *hosts = nodes == 1 ? "n1" : "n[1-2]";
    struct jt_sched_record *record = state_run(scene, chance(dice, 10) ? hosts : NULL, from, to, 8 * nodes);
    record->nodes = nodes;
    record->gpus = gpus * nodes;
    record->memory_bytes = 16 * JT_GIB * nodes;
    record->time_limit_ms = ONE_OF(dice, int64_t, JT_UNKNOWN, JT_HOUR, JT_DAY);
    record->walltime_ms = record->elapsed_ms / 2;
    record->stated_cpu_us = ONE_OF(dice, int64_t, JT_UNKNOWN, 1000 * record->elapsed_ms);
    record->stated_memory_bytes = ONE_OF(dice, int64_t, JT_UNKNOWN, JT_GIB);
    replace(&record->partition, ONE_OF(dice, const char *, "cpu", "cpu", "apu"));
    replace(&record->state, ONE_OF(dice, const char *, NULL, NULL, NULL, "timeout", "requeued", "running"));
    if (jt_text_equal(record->state, "running"))
        record->ended_at = JT_UNKNOWN;
}

/* One to three runs of a raw id. A run may lack its record, or the samples of a node. */
static void draw_scene(struct scene *scene, uint64_t dice)
{
    int from = 0;
    for (int64_t left = ONE_OF(&dice, int, 1, 1, 2, 3); left > 0; left--) {
        int to = from + ONE_OF(&dice, int, 20, 200, 1300);
        int64_t nodes = 1 + chance(&dice, 2);
        int64_t gpus = ONE_OF(&dice, int, 0, 0, 1, 2);
        bool stated = chance(&dice, 5);
        if (stated)
            draw_record(scene, &dice, from, to, nodes, gpus);
        for (int64_t n = 0; n < nodes; n++) {
            struct seen seen = draw_node(&dice, from, to, gpus);
            seen.host = n ? "n2" : "n1";
            if (!stated || chance(&dice, 8))
                observe(scene, seen);
        }
        from = to + ONE_OF(&dice, int, 100, 5000);
    }
}

struct rules {
    struct jt_rate_book book;
    struct jt_policy policy;
};

static void draw_rates(struct jt_rate_book *book, uint64_t *dice, const char *threads)
{
    const char *basis = ONE_OF(dice, const char *, "cores", "cores", "dominant", "node");
    const char *match = ONE_OF(dice, const char *, "n1", "n2", "n[1-2]");
    const char *elapsed = ONE_OF(dice, const char *, "", "elapsed = walltime\n");
    int weight = (int)chance(dice, 4);
    g_autofree char *text = jt_format("[class own]\nmatch_hosts = %s\nweight = %d\nbasis = %s\ncores = 32\n"
                                      "memory = 64G\n%s%s[class apu]\nmatch_partitions = apu\nweight = 2\n%s"
                                      "[class default]\n%s",
                                      match, weight, basis, elapsed, threads, threads, threads);
    struct jt_error err;
    jt_rate_book_init(book);
    if (jt_rate_book_add(book, 1 + chance(dice, 9), 0, "rates", text, &err) < 0)
        fail_msg("%s", err.text);
}

/* Switches some findings off, and sets some thresholds to between none and thrice their default. */
static void draw_rules(struct rules *rules, uint64_t *dice, const char *threads)
{
    struct jt_policy *policy = &rules->policy;
    draw_rates(&rules->book, dice, threads);
    *policy = (struct jt_policy){ &rules->book, ONE_OF(dice, int64_t, 0, JT_MINUTE, 5 * JT_MINUTE) };
    policy->findings_version = chance(dice, 1000);
    for (size_t i = 0; jt_findings[i]; i++) {
        policy->off[i] = !chance(dice, 6);
        for (size_t t = 0; t < JT_THRESHOLDS_MAX && jt_findings[i]->thresholds[t]; t++) {
            const struct jt_threshold *threshold = jt_findings[i]->thresholds[t];
            policy->changes[policy->change_count].threshold = threshold;
            policy->changes[policy->change_count].value =
                threshold->default_value * ONE_OF(dice, double, 0, 0.05, 0.5, 1, 1, 1, 3);
            policy->change_count++;
        }
    }
}

static struct jt_sched_records copy_records(const struct scene *scene)
{
    struct jt_sched_records copy = { 0 };
    for (size_t i = 0; i < scene->sched_records.count; i++)
        jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(&copy), &scene->sched_records.items[i]);
    return copy;
}

static struct jt_runs from_samples(const struct scene *scene, const struct rules *rules)
{
    struct jt_runs runs = { 0 };
    struct jt_error err;
    jt_auto(jt_observations) observations = { 0 };
    jt_auto(jt_sched_records) records = copy_records(scene);
    assert_int_equal(jt_observations_add_all(&observations, scene->records.data, scene->records.size, &err), 0);
    jt_derive_runs(&runs, &records, &observations, "", &rules->policy);
    return runs;
}

/* Everything that the database holds of the runs. */
static json_t *as_rows(const struct jt_runs *runs)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < runs->count; i++) {
        struct jt_run_row row;
        json_t *json = json_object();
        jt_run_row_make(&row, &runs->items[i]);
        row.by_node = jt_run_nodes_text(&runs->items[i]);
        for (const struct jt_piece *piece = jt_run_row_pieces; piece->fields; piece++)
            jt_fields_to_json(piece->fields, (const char *)&row + piece->offset, json);
        jt_run_row_free(&row);
        json_array_append_new(rows, json);
    }
    return rows;
}

/* The rows come back in reverse order, and without the walltime, which the table has no column for. */
static struct jt_runs from_rows(const json_t *rows)
{
    struct jt_runs runs = { 0 };
    struct jt_error err;
    for (size_t i = json_array_size(rows); i-- > 0;) {
        struct jt_run_row row = { 0 };
        for (const struct jt_piece *piece = jt_run_row_pieces; piece->fields; piece++) {
            void *part = (char *)&row + piece->offset;
            jt_fields_init(piece->fields, part);
            assert_int_equal(jt_fields_from_json(piece->fields, part, json_array_get(rows, i), &err), 0);
        }
        row.run.record.walltime_ms = JT_UNKNOWN;
        assert_int_equal(jt_runs_add_row(&runs, &row, &err), 0);
    }
    return runs;
}

static struct jt_runs store(const struct scene *scene, const struct rules *rules)
{
    jt_auto(jt_runs) runs = from_samples(scene, rules);
    json_auto_t *rows = as_rows(&runs);
    return from_rows(rows);
}

/* Returns whether samples were not needed. Adds the ids of the findings to `raised`. */
static bool check_scene(uint64_t seed, const char *threads_before, const char *threads_after, GHashTable *raised)
{
    uint64_t dice = seed * 0x9e3779b97f4a7c15;
    struct scene scene = { 0 };
    struct rules before;
    struct rules after;
    draw_rules(&before, &dice, threads_before);
    draw_rules(&after, &dice, threads_after);
    draw_scene(&scene, dice);
    jt_auto(jt_runs) stored = store(&scene, &before);
    jt_auto(jt_runs) wanted = from_samples(&scene, &after);
    jt_auto(jt_runs) got = { 0 };
    bool done = jt_rederive_runs(&got, &stored, &scene.sched_records, &after.policy);
    json_auto_t *wanted_rows = as_rows(&wanted);
    json_auto_t *got_rows = as_rows(&got);
    if (done && !json_equal(got_rows, wanted_rows))
        fail_msg("seed %d gives\n%s\nand not\n%s", (int)seed, json_dumps(got_rows, 0), json_dumps(wanted_rows, 0));
    assert_true(done || !got.count);
    for (size_t r = 0; raised && r < got.count; r++)
        for (size_t i = 0; i < json_array_size(got.items[r].findings); i++)
            g_hash_table_add(raised, g_strdup(jt_raised_at(got.items[r].findings, i).id));
    jt_rate_book_free(&before.book);
    jt_rate_book_free(&after.book);
    jt_sched_records_free(&scene.sched_records);
    clear(&scene);
    return done;
}

TEST(weights_classes_and_the_settings_of_every_finding_change_without_samples)
{
    g_autoptr(GHashTable) raised = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (uint64_t seed = 1; seed <= SCENES; seed++) {
        const char *threads = seed % 2 ? "" : "threads_per_core = 2\n";
        assert_true(check_scene(seed, threads, threads, raised));
    }
    for (size_t i = 0; jt_findings[i]; i++)
        if (jt_findings[i]->rule && !g_hash_table_contains(raised, jt_findings[i]->id))
            fail_msg("no scene raised %s", jt_findings[i]->id);
}

TEST(other_threads_per_core_need_samples_unless_the_usable_cores_stay)
{
    int without_samples = 0;
    for (uint64_t seed = 1; seed <= SCENES / 5; seed++)
        without_samples += check_scene(seed, "", "threads_per_core = 2\n", NULL);
    assert_in_range(without_samples, SCENES / 50, SCENES / 10);
}

static bool rederives(struct scene *scene, void (*change)(struct scene *scene))
{
    uint64_t dice = 1;
    struct rules rules;
    draw_rules(&rules, &dice, "");
    state_run(scene, "n1", 0, 100, 4);
    OBSERVE(scene, .to = 100, .busy_cores = 1);
    scene->runs = store(scene, &rules);
    if (change)
        change(scene);
    jt_auto(jt_runs) runs = { 0 };
    bool done = jt_rederive_runs(&runs, &scene->runs, &scene->sched_records, &rules.policy);
    jt_rate_book_free(&rules.book);
    jt_sched_records_free(&scene->sched_records);
    clear(scene);
    return done;
}

static void forget_the_version(struct scene *scene)
{
    for (size_t i = 0; i < scene->runs.count; i++)
        scene->runs.items[i].detail->pattern.version = JT_UNKNOWN;
}

static void move_the_end(struct scene *scene)
{
    scene->sched_records.items[0].ended_at += JT_SECOND;
}

static void add_a_run(struct scene *scene)
{
    state_run(scene, "n1", 200, 300, 4);
}

TEST(an_older_measurement_or_other_records_need_samples)
{
    struct scene scene = { 0 };
    assert_true(rederives(&scene, NULL));
    assert_false(rederives(&scene, forget_the_version));
    assert_false(rederives(&scene, move_the_end));
    assert_false(rederives(&scene, add_a_run));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_classes_and_the_settings_of_every_finding_change_without_samples),
        cmocka_unit_test(other_threads_per_core_need_samples_unless_the_usable_cores_stay),
        cmocka_unit_test(an_older_measurement_or_other_records_need_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
