/* On cgroup v2, with a stand-in for /proc/stat: a real node's threads cannot be kept free of other work. */
#include <unistd.h>

#include "collector/cgroup/thread_cpu.h"
#include "tests/unit/unit.h"

static void set_node(struct jt_node_context *node, long first, long second, long third)
{
    long tick = sysconf(_SC_CLK_TCK);
    node->cpu_rows.size = 0;
    jt_buffer_printf(&node->cpu_rows, "cpu  1 1 1\ncpu0 %ld 0 0 77\ncpu1 0 %ld 0 77\ncpu2 0 0 %ld 77\nintr 5\n",
                     first * tick, second * tick, third * tick);
    node->cpu_rows_at = INT64_MAX; /* never stale */
}

static void the_nodes_threads_count_only_while_they_add_up_to_the_job(void **state)
{
    (void)state;
    struct jt_node_context node = { 0 };
    struct jt_cgroup cgroup = { .version = 2 };
    struct jt_thread_cpu threads = { 0 };
    struct jt_cpuset set = { 0 };
    struct jt_recorder recorder;
    jt_recorder_init(&recorder, &(struct jt_subject){ 0 }, 10000);
    assert_true(jt_cpuset_add_list(&set, "1-2"));
    jt_thread_cpu_choose(&threads, &set, &(struct jt_series){ 0 });
    /* Seconds so far on each thread, and of the job. In the second interval, other work shares its threads. */
    const long readings[][4] = { { 50, 60, 70, 0 }, { 59, 63, 71, 4 }, { 59, 73, 81, 9 }, { 60, 73, 83, 11 } };
    for (size_t i = 0; i < sizeof readings / sizeof *readings; i++) {
        set_node(&node, readings[i][0], readings[i][1], readings[i][2]);
        jt_thread_cpu_note(&threads, &node, &cgroup, readings[i][3] * 1000000, &recorder);
    }
    assert_null(jt_series_find(&recorder.latest, JT_THREAD_CPU, 0));
    assert_int_equal(jt_series_last(&recorder.latest, JT_THREAD_CPU, 1), 3000000);
    assert_int_equal(jt_series_last(&recorder.latest, JT_THREAD_CPU, 2), 1000000 + 2000000);
    jt_thread_cpu_free(&threads);
    jt_recorder_free(&recorder);
    jt_buffer_free(&node.cpu_rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        the_nodes_threads_count_only_while_they_add_up_to_the_job) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
