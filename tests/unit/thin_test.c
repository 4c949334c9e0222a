#include "collector/ship/shipper.h"
#include "collector/ship/thin.h"
#include "lib/base/times.h"
#include "record/chunk.h"
#include "record/metrics.h"
#include "record/observation.h"
#include "record/spool.h"
#include "tests/unit/unit.h"

enum { SAMPLES = 500, FROM_THE_FUTURE = 999 };
static const struct jt_subject subject = { .cluster = "lab", .raw_id = "1", .host = "n1" };

static int64_t value_at(const struct jt_column *column, int64_t at)
{
    for (size_t i = 0; i < column->count; i++)
        if (column->points[i].at == at)
            return column->points[i].value;
    return JT_UNKNOWN;
}

/* Of two columns together; b may be NULL. */
static int64_t peak(const struct jt_column *a, const struct jt_column *b)
{
    int64_t most = 0;
    for (size_t i = 0; i < a->count; i++)
        most = jt_max(most, a->points[i].value + (b ? jt_or(value_at(b, a->points[i].at), 0) : 0));
    return most;
}

static void check_thinning(uint64_t seed)
{
    struct jt_series full = { 0 };
    for (int64_t i = 0, cpu = 0; i < SAMPLES; i++) {
        jt_series_add(&full, JT_CPU_USED, 0, i * 10000, cpu += chance(&seed, 1000));
        jt_series_add(&full, JT_MEMORY_NEED, 0, i * 10000, chance(&seed, JT_GIB));
        jt_series_add(&full, JT_GPU_MEMORY, 0, i * 10000, chance(&seed, JT_GIB));
        jt_series_add(&full, FROM_THE_FUTURE, 3, i * 10000, chance(&seed, JT_GIB));
    }
    struct jt_buffer records = { 0 }, once = { 0 }, twice = { 0 };
    struct jt_observations seen = { 0 };
    struct jt_error err;
    jt_chunk_write(&records, &subject, &full);
    assert_int_equal(jt_thin_records(&records, &once), SAMPLES - 2);
    assert_int_equal(jt_thin_records(&once, &twice), 0);
    assert_true(once.size * 20 < records.size);
    assert_int_equal(jt_observations_add_all(&seen, twice.data, twice.size, &err), 0);
    jt_observations_finish(&seen);
    const struct jt_series *thin = &seen.items[0].series;
    assert_int_equal(thin->count, full.count);
    for (size_t c = 0; c < full.count; c++) {
        const struct jt_column *before = &full.columns[c], *after = &thin->columns[c];
        assert_int_equal(peak(after, NULL), peak(before, NULL));
        assert_int_equal(after->points[0].at, 0);
        assert_int_equal(after->points[after->count - 1].at, (SAMPLES - 1) * 10000);
        for (size_t i = 0; i < after->count; i++)
            assert_int_equal(after->points[i].value, value_at(before, after->points[i].at));
    }
    assert_int_equal(peak(&thin->columns[1], &thin->columns[2]), peak(&full.columns[1], &full.columns[2]));
    jt_observations_free(&seen);
    jt_series_free(&full);
    jt_buffer_free(&records);
    jt_buffer_free(&once);
    jt_buffer_free(&twice);
}

TEST(thinning_keeps_ends_and_peaks_and_invents_nothing)
{
    for (uint64_t seed = 1; seed <= 30; seed++)
        check_thinning(seed * 7919);
}

/* Whatever their kind, metrics get a week's worth to start from and steps that no encoding can foresee. */
static void add_columns(struct jt_series *series, enum jt_metric first, enum jt_metric last, unsigned devices,
                        uint64_t *seed)
{
    for (unsigned metric = first; metric <= last; metric++)
        for (unsigned device = 0; device < devices; device++) {
            int64_t step = metric == JT_THREAD_CPU ? 10 * JT_MILLION : 16 * JT_GIB, value = step * 60480;
            for (int64_t at = 0; at < 30 * JT_SECOND; at += 10 * JT_SECOND)
                jt_series_add(series, metric, device, 1800000000000 + at, value += chance(seed, step));
        }
}

/* Of a node with 384 threads, whose jobs have every metric in every sample. */
static int64_t spool_after_72_hours(unsigned jobs)
{
    struct jt_buffer shipment = { 0 };
    uint64_t seed = 1;
    for (unsigned job = 0; job < jobs; job++) {
        struct jt_series series = { 0 };
        add_columns(&series, JT_CPU_USED, JT_IO_SYSCALL_WRITE, 1, &seed);
        add_columns(&series, JT_CPU_SYSTEM, JT_IO_WRITE_CALLS, 1, &seed);
        add_columns(&series, JT_THREAD_CPU, JT_THREAD_CPU, 384 / jobs, &seed);
        add_columns(&series, JT_STEP_CPU, JT_PROGRAM_CPU, 3, &seed);
        add_columns(&series, JT_GPU_BUSY, JT_GPU_ENERGY, job < 8, &seed);
        add_columns(&series, JT_GPU_MEMORY_BUSY, JT_GPU_THROTTLED, job < 8, &seed);
        add_columns(&series, JT_NODE_SHARED, JT_NODE_ENERGY, 2, &seed);
        jt_chunk_write(&shipment, &subject, &series);
        jt_series_free(&series);
    }
    int64_t bytes = jt_spool_on_disk((int64_t)shipment.size) * (72 * JT_HOUR / (30 * JT_SECOND));
    jt_buffer_free(&shipment);
    return bytes;
}

TEST(an_outage_of_72_hours_takes_what_the_manual_says)
{
    assert_true(spool_after_72_hours(1) <= 70 * JT_MIB);
    assert_true(spool_after_72_hours(8) <= 140 * JT_MIB);
    assert_true(spool_after_72_hours(64) <= 620 * JT_MIB);
    assert_true(spool_after_72_hours(384) <= 3400 * JT_MIB);
}

TEST(retries_slow_down_and_are_spread_out)
{
    const int64_t means[] = { 2000, 4000, 8000, 16000, 32000, 60000, 60000 };
    for (unsigned i = 0; i < JT_COUNT(means); i++) {
        unsigned failures = i + 1 < JT_COUNT(means) ? i + 1 : 100000;
        assert_int_equal(jt_retry_pause(failures, 0), means[i] / 2);
        assert_int_equal(jt_retry_pause(failures, (uint64_t)means[i] - 1), means[i] * 3 / 2 - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thinning_keeps_ends_and_peaks_and_invents_nothing),
        cmocka_unit_test(an_outage_of_72_hours_takes_what_the_manual_says),
        cmocka_unit_test(retries_slow_down_and_are_spread_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
