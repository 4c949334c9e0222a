#include "lib/base/text.h"
#include "record/metrics.h"
#include "tests/unit/unit.h"

/* What records and the column `detail` hold. A new metric is added at the end; nothing here may change. */
static const struct {
    unsigned number;
    const char *name, *stored_figure;
} released[] = {
    { 1, "cpu_used_us" },
    { 2, "memory_need_bytes" },
    { 3, "memory_cache_bytes" },
    { 4, "memory_bound_bytes" },
    { 5, "io_read_bytes" },
    { 6, "io_write_bytes" },
    { 7, "io_syscall_read_bytes" },
    { 8, "io_syscall_write_bytes" },
    { 9, "gpu_busy_us" },
    { 10, "gpu_watched_us" },
    { 11, "gpu_memory_bytes" },
    { 12, "gpu_energy_mj", "gpu_energy_mj" },
    { 13, "cpu_system_us", "cpu_system_us" },
    { 14, "cpu_throttled_us", "cpu_throttled_us" },
    { 15, "cpu_pressure_us", "cpu_pressure" },
    { 16, "memory_pressure_us" },
    { 17, "io_pressure_us", "io_pressure" },
    { 18, "memory_swap_bytes", "swap_peak_bytes" },
    { 19, "oom_kills", "oom_kills" },
    { 20, "threads_ready" },
    { 21, "threads_blocked" },
    { 22, "io_read_calls" },
    { 23, "io_write_calls" },
    { 24, "thread_cpu_us" },
    { 25, "step_cpu_us" },
    { 26, "step_memory_peak_bytes" },
    { 27, "step_oom_kills" },
    { 28, "program_cpu_us" },
    { 29, "gpu_memory_busy_us", "gpu_memory_activity" },
    { 30, "gpu_sm_active_us", "gpu_sm_activity" },
    { 31, "gpu_occupancy_us", "gpu_occupancy" },
    { 32, "gpu_throttled_us", "gpu_throttled" },
    { 33, "node_shared_us" },
    { 34, "node_fs_read_bytes" },
    { 35, "node_fs_write_bytes" },
    { 36, "node_fs_metadata_calls" },
    { 37, "node_received_bytes", "received_bytes" },
    { 38, "node_sent_bytes", "sent_bytes" },
    { 39, "node_energy_mj", "node_energy_mj" },
    { 40, "memory_with_mapped_bytes", "with_mapped_peak_bytes" },
    { 41, "memory_huge_bytes" },
};

TEST(stored_numbers_and_keys_never_change)
{
    for (size_t i = 0; i < JT_COUNT(released); i++) {
        const struct jt_metric_row *row = jt_metric_row(released[i].number);
        assert_non_null(row->name);
        assert_string_equal(row->name, released[i].name);
        if (released[i].stored_figure)
            assert_string_equal(row->figure.stored, released[i].stored_figure);
    }
}

TEST(a_later_releases_metric_is_left_alone)
{
    const struct jt_metric_row *row = jt_metric_row(JT_METRIC_END);
    assert_null(row->name);
    assert_int_equal(row->downsample, JT_KEEP_ALL);
    assert_int_equal(row->round_to, 0);
}

#define require(condition) \
    do { \
        if (!(condition)) \
            fail_msg("metric %u: %s", metric, #condition); \
    } while (0)

static void check_figure(unsigned metric, const struct jt_metric_row *row)
{
    enum jt_reduction reduce = row->figure.reduce;
    require(!row->figure.stored == (reduce == JT_NO_FIGURE));
    require(!row->figure.group == !row->figure.key);
    if (reduce == JT_NO_FIGURE) {
        require(!row->figure.key);
        return;
    }
    require(jt_metric_columns(metric) || row->scope == JT_PER_GPU);
    require(jt_is_gauge(metric) == (reduce == JT_PEAK));
    require(reduce != JT_PEAK || row->scope == JT_PER_JOB);
    require(reduce != JT_SHARE || (row->unit == JT_MICROSECONDS && !jt_is_of_node(metric)));
    const char *groups[] = { NULL, "cpu", "memory", "gpu", "io", "network", "energy" };
    bool known_group = false;
    for (size_t i = 0; i < JT_COUNT(groups); i++)
        known_group |= jt_text_equal(row->figure.group, groups[i]);
    require(known_group);
}

TEST(each_row_is_complete)
{
    assert_true(JT_METRIC_END <= 100); /* the collector's checkpoint gives metrics a hundred numbers */
    for (unsigned metric = 1; metric < JT_METRIC_END; metric++) {
        const struct jt_metric_row *row = &jt_metrics[metric];
        require(row->scope && row->kind && row->unit && row->name && row->help && *row->help);
        require(row->scope != JT_PER_JOB || metric < JT_SAMPLE_SLOTS);
        require(!jt_is_gauge(metric) || (row->downsample == JT_KEEP_ALL && !row->round_to));
        require(!row->series || jt_metric_columns(metric) || row->scope == JT_PER_GPU);
        require(!row->chart.place || row->series);
        check_figure(metric, row);
    }
}

static bool clash(const char *a, const char *b)
{
    return a && jt_text_equal(a, b);
}

TEST(no_two_rows_share_a_name)
{
    for (unsigned metric = 1; metric < JT_METRIC_END; metric++)
        for (const struct jt_metric_row *row = &jt_metrics[metric], *other = jt_metrics; other < row; other++) {
            require(!clash(row->name, other->name));
            require(!clash(row->series, other->series));
            require(!clash(row->figure.stored, other->figure.stored));
            require(!clash(row->figure.group, other->figure.group) || !clash(row->figure.key, other->figure.key));
        }
}

TEST(charts_are_numbered_without_gaps_and_have_one_or_two_metrics)
{
    unsigned members[JT_METRIC_END] = { 0 };
    for (unsigned metric = 1; metric < JT_METRIC_END; metric++) {
        const struct jt_metric_chart *chart = &jt_metrics[metric].chart;
        require(chart->place < JT_METRIC_END);
        if (!chart->place)
            continue;
        members[chart->place]++;
        if (members[chart->place] == 1)
            require(chart->title && chart->axis);
        else
            require(members[chart->place] == 2 && chart->legend);
    }
    for (unsigned place = 2; place < JT_METRIC_END; place++)
        assert_true(!members[place] || members[place - 1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_numbers_and_keys_never_change),
        cmocka_unit_test(a_later_releases_metric_is_left_alone),
        cmocka_unit_test(each_row_is_complete),
        cmocka_unit_test(no_two_rows_share_a_name),
        cmocka_unit_test(charts_are_numbered_without_gaps_and_have_one_or_two_metrics),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
