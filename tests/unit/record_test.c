/* The record format. */
#include "tests/unit/unit.h"

#include "lib/base/cleanup.h"
#include "record/chunk.h"

static const struct jt_subject subject = { .cluster = "lab", .raw_id = "7", .host = "n1", .token = 0x0102 };

static void read_all(const struct jt_buffer *records, struct jt_series *series)
{
    struct jt_record record;
    struct jt_error err;
    for (size_t at = 0; at < records->size; at += record.size) {
        assert_int_equal(jt_record_read(records->data + at, records->size - at, &record, &err), 0);
        assert_int_equal(jt_chunk_read(&record, series, &err), 0);
    }
    jt_series_sort(series);
}

static void make_series(struct jt_series *series, uint64_t *seed, int64_t samples)
{
    for (unsigned column = 0, columns = 1 + (unsigned)chance(seed, 6); column < columns; column++) {
        int64_t style = chance(seed, 4), unit = chance(seed, 2) ? 4096 : 1, value = 0;
        for (int64_t i = 0; i < samples; i++) {
            value = style == 0   ? 5
                    : style == 1 ? value + 1000 + chance(seed, 9)
                                 : chance(seed, JT_VALUE_MAX / unit + 1);
            if (i == 0 || style != 3 || chance(seed, 3))
                jt_series_add(series, 1 + column * 300, column % 2, 1700000000000 + i * 10000 + i * i % 7,
                              value * unit);
        }
    }
}

TEST(any_series_comes_back_as_it_was)
{
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        struct jt_series written = { 0 }, read = { 0 };
        struct jt_buffer records = { 0 };
        make_series(&written, &seed, round ? 1 + chance(&seed, 40) : 40000); /* the first needs several records */
        jt_chunk_write(&records, &subject, &written);
        read_all(&records, &read);
        assert_int_equal(read.count, written.count);
        for (size_t c = 0; c < read.count; c++) {
            const struct jt_column *got = &read.columns[c], *wanted = &written.columns[c];
            assert_true(got->metric == wanted->metric && got->device == wanted->device &&
                        got->count == wanted->count);
            assert_memory_equal(got->points, wanted->points, got->count * sizeof *got->points);
        }
        jt_series_free(&written);
        jt_series_free(&read);
        jt_buffer_free(&records);
    }
}

TEST(a_time_that_a_column_repeats_is_written_once)
{
    jt_auto(jt_series) written = { 0 };
    jt_auto(jt_series) read = { 0 };
    jt_auto(jt_buffer) records = { 0 };
    jt_series_add(&written, 1, 0, 1000, 5);
    jt_series_add(&written, 1, 0, 1000, 6);
    jt_series_add(&written, 2, 0, 1000, 7);
    jt_chunk_write(&records, &subject, &written);
    read_all(&records, &read);
    assert_int_equal(jt_series_last(&read, 1, 0), 5);
    assert_int_equal(jt_series_last(&read, 2, 0), 7);
}

/* Worked out by hand from docs/internals/formats.md. Stored records depend on these bytes. */
TEST(the_bytes_are_those_of_version_1)
{
    /* clang-format off */
    static const unsigned char expected[] = {
        0xf7, 'J', 'T', 'R', 1, 42, 0, 0, 0,
        1, 0, 3, 'l', 'a', 'b', 1, '7', 2, 'n', '1', 2, 1, 0, 0, 0, 0, 0, 0, 0xe8, 0x07, /* a chunk, at 1000 */
        3, 20, 0,                 /* three samples, 10 ms apart */
        1, 0, 1, 100, 1, 2, 4,    /* 100, 200, 400: deltas, in hundreds */
        2, 0, 0x80, 0x05, 9,      /* 9, missing, 9 */
        9, 1, 0, 0x80, 0x80, 1,   /* 16384 throughout */
    };
    /* clang-format on */
    struct jt_series series = { 0 };
    struct jt_buffer record = { 0 };
    for (int i = 0; i < 3; i++) {
        jt_series_add(&series, 1, 0, 1000 + 10 * i, 100 << i);
        jt_series_add(&series, 2, 0, 1000 + 10 * i, i == 1 ? JT_UNKNOWN : 9);
        jt_series_add(&series, 9, 1, 1000 + 10 * i, 16384);
    }
    jt_chunk_write(&record, &subject, &series);
    assert_int_equal(record.size, sizeof expected + 4);
    assert_memory_equal(record.data, expected, sizeof expected);
    jt_series_free(&series);
    jt_buffer_free(&record);
}

TEST(damage_is_noticed_and_spares_the_next_record)
{
    uint64_t seed = 2;
    struct jt_series series = { 0 };
    struct jt_buffer two = { 0 };
    struct jt_record record;
    struct jt_error err;
    make_series(&series, &seed, 5);
    jt_chunk_write(&two, &subject, &series);
    size_t size = two.size;
    jt_chunk_write(&two, &subject, &series);
    for (size_t bit = 0; bit < size * 8; bit++) {
        unsigned char *byte = (unsigned char *)two.data + bit / 8;
        *byte ^= 1U << bit % 8;
        assert_int_equal(jt_record_read(two.data, two.size, &record, &err), -1);
        assert_int_equal(record.size, size);
        *byte ^= 1U << bit % 8;
    }
    for (size_t cut = 1; cut < size; cut++)
        assert_int_equal(jt_record_read(two.data, cut, &record, &err), -1);
    jt_series_free(&series);
    jt_buffer_free(&two);
}

TEST(a_garbled_body_is_refused_or_gives_values_in_range)
{
    uint64_t seed = 3;
    int refused = 0, accepted = 0;
    for (int round = 0; round < 5000; round++) {
        struct jt_series series = { 0 }, read = { 0 };
        struct jt_buffer bytes = { 0 };
        struct jt_record record;
        struct jt_error err;
        make_series(&series, &seed, 4);
        jt_chunk_write(&bytes, &subject, &series);
        assert_int_equal(jt_record_read(bytes.data, bytes.size, &record, &err), 0);
        ((unsigned char *)record.body)[chance(&seed, (int64_t)record.body_size)] =
            (unsigned char)chance(&seed, 256);
        bool good = jt_chunk_read(&record, &read, &err) == 0;
        *(good ? &accepted : &refused) += 1;
        for (size_t c = 0; good && c < read.count; c++)
            for (size_t p = 0; p < read.columns[c].count; p++)
                assert_in_range(read.columns[c].points[p].at, record.at, JT_TIME_MAX);
        jt_series_free(&series);
        jt_series_free(&read);
        jt_buffer_free(&bytes);
    }
    assert_true(refused > 100 && accepted > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_series_comes_back_as_it_was),
        cmocka_unit_test(a_time_that_a_column_repeats_is_written_once),
        cmocka_unit_test(the_bytes_are_those_of_version_1),
        cmocka_unit_test(damage_is_noticed_and_spares_the_next_record),
        cmocka_unit_test(a_garbled_body_is_refused_or_gives_values_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
