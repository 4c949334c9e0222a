/* Which samples the recorder rounds, and that totals lose nothing by it. */
#include "tests/unit/unit.h"

#include "record/chunk.h"
#include "record/recorder.h"

static const struct jt_subject subject = { .cluster = "lab", .raw_id = "7", .host = "n1", .token = 1 };

static void sample(struct jt_recorder *recorder, int64_t value)
{
    for (unsigned metric = JT_CPU_USED; metric <= JT_NODE_ENERGY; metric++)
        jt_recorder_note(recorder, metric, 0, value);
    jt_recorder_sample(recorder);
}

static struct jt_series read_chunks(const struct jt_buffer *records)
{
    struct jt_series series = { 0 };
    struct jt_record record;
    struct jt_error err;
    for (size_t at = 0; at < records->size; at += record.size) {
        assert_int_equal(jt_record_read(records->data + at, records->size - at, &record, &err), 0);
        if (record.type == JT_RECORD_CHUNK)
            assert_int_equal(jt_chunk_read(&record, &series, &err), 0);
    }
    jt_series_sort(&series);
    return series;
}

static void assert_values(const struct jt_series *series, unsigned metric, int64_t first, int64_t second)
{
    const struct jt_column *column = jt_series_find(series, metric, 0);
    assert_non_null(column);
    assert_int_equal(column->count, 2);
    assert_int_equal(column->points[0].value, first);
    assert_int_equal(column->points[1].value, second);
}

TEST(what_efficiencies_and_peaks_rest_on_is_never_rounded)
{
    struct jt_recorder recorder;
    struct jt_buffer records = { 0 };
    jt_recorder_init(&recorder, &subject, 10000);
    sample(&recorder, 1234567);
    sample(&recorder, 7654321);
    jt_recorder_flush(&recorder, &records);
    struct jt_series series = read_chunks(&records);
    const unsigned exact[] = { JT_CPU_USED, JT_MEMORY_NEED, JT_GPU_BUSY, JT_GPU_WATCHED, JT_IO_READ, JT_IO_WRITE };
    for (size_t i = 0; i < JT_COUNT(exact); i++)
        assert_values(&series, exact[i], 1234567, 7654321);
    assert_values(&series, JT_CPU_SYSTEM, 1230000, 7650000);
    assert_values(&series, JT_NODE_SENT, 1205 * JT_KIB, 7474 * JT_KIB);
    assert_values(&series, JT_NODE_ENERGY, 1234000, 7654000);
    jt_series_free(&series);
    jt_buffer_free(&records);
    jt_recorder_free(&recorder);
}

/* The cgroup is often gone before the job is known to have ended, so the last reading may have been shipped. */
TEST(every_last_value_is_exact_whether_or_not_it_was_shipped_before_the_end)
{
    for (int shipped = 0; shipped < 2; shipped++) {
        struct jt_recorder recorder;
        struct jt_buffer records = { 0 };
        jt_recorder_init(&recorder, &subject, 10000);
        sample(&recorder, 1234567);
        jt_recorder_flush(&recorder, &records);
        sample(&recorder, 7654321);
        if (shipped)
            jt_recorder_flush(&recorder, &records);
        jt_recorder_finish(&recorder, &records);
        struct jt_series series = read_chunks(&records);
        for (unsigned metric = JT_CPU_USED; metric <= JT_NODE_ENERGY; metric++)
            assert_int_equal(jt_series_last(&series, metric, 0), 7654321);
        jt_series_free(&series);
        jt_buffer_free(&records);
        jt_recorder_free(&recorder);
    }
}

TEST(what_was_rounded_off_does_not_fall_between_the_last_two_samples)
{
    struct jt_recorder recorder;
    struct jt_buffer records = { 0 };
    jt_recorder_init(&recorder, &subject, 10000);
    for (int i = 0; i < 4; i++) {
        sample(&recorder, 1234567);
        jt_recorder_flush(&recorder, &records);
    }
    jt_recorder_finish(&recorder, &records);
    struct jt_series series = read_chunks(&records);
    const struct jt_column *energy = jt_series_find(&series, JT_NODE_ENERGY, 0);
    assert_int_equal(energy->count, 4);
    for (size_t i = 0; i < energy->count; i++)
        assert_int_equal(energy->points[i].value, i < 2 ? 1234000 : 1234567);
    jt_series_free(&series);
    jt_buffer_free(&records);
    jt_recorder_free(&recorder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_efficiencies_and_peaks_rest_on_is_never_rounded),
        cmocka_unit_test(every_last_value_is_exact_whether_or_not_it_was_shipped_before_the_end),
        cmocka_unit_test(what_was_rounded_off_does_not_fall_between_the_last_two_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
