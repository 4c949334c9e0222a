/* From records and samples to runs. */
#include "tests/unit/scene.h"

#define assert_efficiency(run, expected) assert_float_equal(jt_use_cpu_efficiency(&(run)->use), expected, 1e-6)

TEST(a_requeue_within_seconds_keeps_each_runs_samples)
{
    struct scene scene = { 0 };
    state_run(&scene, "n1", 0, 100, 1);
    state_run(&scene, "n1", 101, 102, 1);
    OBSERVE(&scene, .from = 0, .to = 101, .busy_cores = 1);
    OBSERVE(&scene, .from = 102, .to = 103, .busy_cores = 0.5);
    const struct jt_run *runs = derive(&scene, "", 2);
    assert_int_equal(runs[0].use.cpu_used_us, 101 * JT_MILLION);
    assert_int_equal(runs[1].use.cpu_used_us, JT_MILLION / 2);
    assert_true(runs[0].job_since == runs[1].job_since && !runs[0].latest && runs[1].latest);
    clear(&scene);
}

TEST(one_cgroup_is_cut_where_the_job_was_resized)
{
    struct scene scene = { 0 };
    state_run(&scene, "n1", 0, 100, 4);
    state_run(&scene, "n1", 100, 400, 2);
    OBSERVE(&scene, .to = 400, .busy_cores = 2);
    const struct jt_run *runs = derive(&scene, "", 2);
    assert_int_equal(runs[0].use.cpu_used_us, 200 * JT_MILLION);
    assert_int_equal(runs[1].use.cpu_used_us, 600 * JT_MILLION);
    assert_efficiency(&runs[0], 0.5);
    assert_efficiency(&runs[1], 1);
    clear(&scene);
}

TEST(samples_of_a_reused_id_wait_for_their_own_record)
{
    struct scene scene = { 0 };
    state_run(&scene, "n1", 0, 100, 1);
    OBSERVE(&scene, .from = 9000000, .to = 9000100, .busy_cores = 1, .cpus = 1);
    const struct jt_run *runs = derive(&scene, "", 2);
    assert_true(runs[0].booked && runs[0].latest && !jt_known(runs[0].use.cpu_used_us));
    assert_true(runs[1].provisional && !runs[1].booked && runs[1].job_since != runs[0].job_since);
    clear(&scene);
}

TEST(a_run_that_never_ended_does_not_take_in_a_later_job_of_its_id)
{
    const struct {
        char *user;
        int from;
        size_t runs;
    } cases[] = { { "bob", 500, 2 }, { NULL, 5000, 2 }, { "alice", 5000, 1 }, { NULL, 500, 1 } };
    for (size_t i = 0; i < JT_COUNT(cases); i++) {
        struct scene scene = { 0 };
        struct jt_sched_record *open = state_run(&scene, "n1", 0, 100, 1);
        open->ended_at = JT_UNKNOWN;
        open->user = jt_strdup("alice");
        open->time_limit_ms = JT_HOUR;
        OBSERVE(&scene, .from = cases[i].from, .to = cases[i].from + 100, .busy_cores = 1, .user = cases[i].user);
        assert_int_equal(jt_known(derive(&scene, "", cases[i].runs)->use.cpu_used_us), cases[i].runs == 1);
        clear(&scene);
    }
}

TEST(a_host_that_the_run_does_not_list_gives_it_nothing)
{
    struct scene scene = { 0 };
    state_run(&scene, "n1", 0, 100, 1);
    OBSERVE(&scene, .host = "other", .to = 100, .busy_cores = 1);
    assert_false(jt_known(derive(&scene, "", 1)->use.cpu_used_us));
    assert_int_equal(scene.strays, 1);
    clear(&scene);
}

TEST(a_node_without_samples_lowers_coverage_and_not_efficiency)
{
    struct scene scene = { 0 };
    state_run(&scene, "n[1-2]", 0, 100, 8);
    OBSERVE(&scene, .to = 100, .busy_cores = 3);
    const struct jt_run *run = derive(&scene, "", 1);
    assert_efficiency(run, 0.75);
    assert_float_equal(jt_use_coverage(&run->use), 0.5, 1e-9);
    assert_true(run->use.cpu_partial);
    clear(&scene);
}

TEST(an_overloaded_node_cannot_make_up_for_an_idle_one)
{
    struct scene scene = { 0 };
    state_run(&scene, "n[1-2]", 0, 100, 8);
    OBSERVE(&scene, .to = 100, .busy_cores = 8);
    OBSERVE(&scene, .host = "n2", .to = 100);
    assert_efficiency(derive(&scene, "", 1), 0.5);
    clear(&scene);
}

TEST(uneven_nodes_are_measured_against_their_own_cpus)
{
    struct scene scene = { 0 };
    state_run(&scene, "n[1-2]", 0, 100, 8);
    OBSERVE(&scene, .to = 100, .busy_cores = 7, .cpus = 7);
    OBSERVE(&scene, .host = "n2", .to = 100, .busy_cores = 1, .cpus = 1);
    assert_efficiency(derive(&scene, "", 1), 1);
    clear(&scene);
}

TEST(one_thread_per_core_is_fully_efficient)
{
    const char *rates[] = { "[class default]\nthreads_per_core = 2", "" };
    const int64_t charged_cores[] = { 8, 16 }; /* what the collector saw never changes the charge */
    for (size_t i = 0; i < 2; i++) {
        struct scene scene = { 0 };
        state_run(&scene, "n1", 0, 100, 16);
        OBSERVE(&scene, .to = 100, .busy_cores = 8, .cpus = 16, .cores = 8);
        const struct jt_run *run = derive(&scene, rates[i], 1);
        assert_efficiency(run, 1);
        assert_int_equal(run->charge.charged_us, charged_cores[i] * 100 * JT_MILLION);
        clear(&scene);
    }
}

TEST(suspended_time_is_neither_charged_nor_idle)
{
    struct scene scene = { 0 };
    state_run(&scene, "n1", 0, 1000, 4)->elapsed_ms = 600 * JT_SECOND;
    OBSERVE(&scene, .to = 1000, .busy_cores = 2.4);
    const struct jt_run *run = derive(&scene, "", 1);
    assert_int_equal(run->charge.charged_us, 2400 * JT_MILLION);
    assert_efficiency(run, 1);
    clear(&scene);
}

TEST(a_cgroup_that_lingers_is_neither_another_run_nor_idle_time)
{
    struct scene scene = { 0 };
    state_run(&scene, "n1", 0, 2, 1);
    OBSERVE(&scene, .to = 45);
    const struct jt_run *run = derive(&scene, "", 1);
    assert_true(run->booked);
    assert_in_range(run->use.cpu_available_us, 2 * JT_MILLION, 4 * JT_MILLION);
    clear(&scene);
}

TEST(the_memory_peak_is_what_was_needed_at_once)
{
    struct scene scene = { 0 };
    state_run(&scene, "n[1-2]", 0, 100, 2);
    OBSERVE(&scene, .to = 100, .need = JT_GIB);
    OBSERVE(&scene, .host = "n2", .to = 40, .need = 5 * JT_GIB);
    OBSERVE(&scene, .host = "n2", .from = 60, .to = 100, .need = 3 * JT_GIB);
    const struct jt_run *run = derive(&scene, "", 1);
    assert_int_equal(run->use.memory_peak_bytes, 6 * JT_GIB);
    assert_int_equal(run->use.memory_node_peak_bytes, 5 * JT_GIB);
    clear(&scene);
}

/* Open under a start that Slurm later moved; open; finished; and finished, with a name but no submit time. */
static void say(struct scene *scene, int64_t which)
{
    struct jt_sched_record *s = state_run(scene, "n1", which ? 50 : 0, 150, 2);
    s->submitted_at = which == 3 ? JT_UNKNOWN : at_second(-10);
    s->name = jt_strdup(which == 3 ? "named" : NULL);
    if (which < 2) {
        s->ended_at = JT_UNKNOWN;
        s->elapsed_ms = 500 * JT_SECOND;
    }
}

TEST(records_merge_the_same_in_any_order)
{
    uint64_t seed = 4;
    for (int round = 0; round < 100; round++) {
        struct scene scene = { 0 };
        for (unsigned record = 0; record != 15;) {
            int64_t which = chance(&seed, 4);
            say(&scene, which);
            record |= 1U << which;
        }
        const struct jt_run *run = derive(&scene, "", 1);
        assert_true(run->booked);
        assert_string_equal(run->record.name, "named");
        assert_int_equal(run->record.submitted_at, at_second(-10));
        assert_int_equal(run->charge.charged_us, 200 * JT_MILLION);
        clear(&scene);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_requeue_within_seconds_keeps_each_runs_samples),
        cmocka_unit_test(one_cgroup_is_cut_where_the_job_was_resized),
        cmocka_unit_test(samples_of_a_reused_id_wait_for_their_own_record),
        cmocka_unit_test(a_run_that_never_ended_does_not_take_in_a_later_job_of_its_id),
        cmocka_unit_test(a_host_that_the_run_does_not_list_gives_it_nothing),
        cmocka_unit_test(a_node_without_samples_lowers_coverage_and_not_efficiency),
        cmocka_unit_test(an_overloaded_node_cannot_make_up_for_an_idle_one),
        cmocka_unit_test(uneven_nodes_are_measured_against_their_own_cpus),
        cmocka_unit_test(one_thread_per_core_is_fully_efficient),
        cmocka_unit_test(suspended_time_is_neither_charged_nor_idle),
        cmocka_unit_test(a_cgroup_that_lingers_is_neither_another_run_nor_idle_time),
        cmocka_unit_test(the_memory_peak_is_what_was_needed_at_once),
        cmocka_unit_test(records_merge_the_same_in_any_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
