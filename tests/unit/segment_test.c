/* The segment codec. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "model/segment/segment.h"

static const struct jt_subject subject = { .cluster = "lab", .raw_id = "7", .host = "n1", .token = 0x0102 };

/* Returns how many records they are. */
static size_t read_all(const struct jt_buffer *records, struct jt_series *series)
{
    struct jt_record record;
    struct jt_error err;
    size_t count = 0;
    for (size_t at = 0; at < records->size; at += record.size, count++) {
        assert_int_equal(jt_record_read(records->data + at, records->size - at, &record, &err), 0);
        assert_int_equal(jt_segment_read(&record, series, &err), 0);
    }
    jt_series_sort(series);
    return count;
}

enum style { CONSTANT, STEADY, NOISY, DRIFTING, BURSTS, ANYTHING, EXTREMES, STYLES };

static int64_t next_value(enum style style, int64_t value, int64_t i, int64_t length, uint64_t *seed)
{
    switch (style) {
    case STEADY:
        return value + 977 * length;
    case NOISY:
        return value + 24000 * length + chance(seed, 50000);
    case DRIFTING:
        return value + i * 1000 + chance(seed, 3);
    case BURSTS:
        return value + (chance(seed, 20) ? 0 : chance(seed, INT64_C(1) << 30) * 4096);
    case ANYTHING:
        return chance(seed, (JT_VALUE_MAX >> chance(seed, 60)) + 1);
    case EXTREMES:
        return chance(seed, 2) ? JT_VALUE_MAX - chance(seed, 2) : 0;
    default:
        return value;
    }
}

/* Up to `longest` between samples. Some columns miss samples, or end early. */
static void make_series(struct jt_series *series, uint64_t *seed, int64_t samples, int64_t longest)
{
    int64_t *times = jt_alloc((size_t)samples, sizeof *times), jitter = chance(seed, 2) ? longest : 3;
    times[0] = chance(seed, 4) ? chance(seed, JT_TIME_MAX - samples * longest) : 0;
    for (int64_t i = 1; i < samples; i++)
        times[i] = times[i - 1] + longest - chance(seed, jitter < longest ? jitter : longest);
    for (unsigned column = 0, columns = 1 + (unsigned)chance(seed, 8); column < columns; column++) {
        enum style style = (enum style)chance(seed, STYLES);
        int64_t value = chance(seed, 1000), gaps = chance(seed, 3);
        for (int64_t i = 0, end = chance(seed, 4) ? samples : 1 + chance(seed, samples); i < end; i++) {
            value = next_value(style, value, i, i ? times[i] - times[i - 1] : 0, seed);
            if (i + 1 == end || gaps || chance(seed, 3))
                jt_series_add(series, 1 + column * 9000, column % 2 * 65535, times[i], value);
        }
    }
    free(times);
}

static void assert_same(const struct jt_series *read, const struct jt_series *written)
{
    assert_int_equal(read->count, written->count);
    for (size_t c = 0; c < read->count; c++) {
        const struct jt_column *got = &read->columns[c], *wanted = &written->columns[c];
        assert_true(got->metric == wanted->metric && got->device == wanted->device && got->count == wanted->count);
        assert_memory_equal(got->points, wanted->points, got->count * sizeof *got->points);
    }
}

/* Frees the series. Returns how many records it took. */
static size_t round_trip(struct jt_series *written, bool uncompressed)
{
    struct jt_series read = { 0 };
    struct jt_buffer records = { 0 };
    jt_segment_write(&records, &subject, written, (struct jt_segment_options){ .uncompressed = uncompressed });
    size_t count = read_all(&records, &read);
    assert_same(&read, written);
    jt_series_free(written);
    jt_series_free(&read);
    jt_buffer_free(&records);
    return count;
}

TEST(any_series_comes_back_as_it_was)
{
    static const int64_t longest[] = { 1, 1000, 10 * JT_SECOND, JT_HOUR, JT_DAY };
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        struct jt_series series = { 0 };
        make_series(&series, &seed, 1 + chance(&seed, round % 10 ? 40 : 3000), longest[round / 10 % 5]);
        round_trip(&series, round % 3 == 0);
    }
}

TEST(what_is_too_large_for_one_record_is_split)
{
    uint64_t seed = 2;
    struct jt_series series = { 0 };
    for (int64_t at = 0; at < 100000; at++) /* over 7 bytes each, of pure noise */
        jt_series_add(&series, 1, 0, at, chance(&seed, JT_VALUE_MAX));
    assert_int_equal(round_trip(&series, false), 2);
    for (int64_t at = 0; at <= JT_SEGMENT_CELLS_MAX; at++)
        jt_series_add(&series, 1, 0, at, 5);
    assert_int_equal(round_trip(&series, false), 2);
    for (unsigned device = 0; device <= JT_SEGMENT_COLUMNS_MAX; device++)
        jt_series_add(&series, 1, device, 0, JT_VALUE_MAX);
    assert_int_equal(round_trip(&series, false), 2);
    for (int64_t at = JT_SEGMENT_WINDOW - 1; at <= JT_SEGMENT_WINDOW; at++)
        jt_series_add(&series, 1, 0, at, 5);
    assert_int_equal(round_trip(&series, false), 2);
}

/* Worked out by hand from docs/internals/formats.md. Stored segments depend on these bytes. */
TEST(the_bytes_are_those_of_version_1)
{
    /* clang-format off */
    static const unsigned char expected[] = {
        0, 4, 3, 30,                   /* no flags; 4 samples, 3 columns, 30 ms */
        0, 10, 0x80, 0x80, 0x04, 0x3f, /* times: from 0, in tens, one a sample, no residuals */
        1, 0, 0, 100, 50, 0, 0, 0, 100, /* 100, 200, 150, 200: in fifties, no slope, no bits; the highest is 100 more */
        2, 0, 2, 0, 2, 0x80, 0x80, 0x04, 0x3f, 10, /* at samples 0 and 2, so it ends 10 ms early: */
        9, 0, 0,                       /* 9 throughout */
        9, 1, 0, 5, 0, 0,              /* 5 throughout */
        4, 1, 2,                       /* the symbols of +2, -1, +1 */
    };
    /* clang-format on */
    static const int64_t values[] = { 100, 200, 150, 200 };
    struct jt_series series = { 0 }, read = { 0 };
    struct jt_record record = { .at = 1000, .body = expected, .body_size = sizeof expected };
    struct jt_error err;
    for (int i = 0; i < 4; i++) {
        jt_series_add(&series, 1, 0, 1000 + 10 * i, values[i]);
        jt_series_add(&series, 2, 0, 1000 + 10 * i, i % 2 ? JT_UNKNOWN : 9);
        jt_series_add(&series, 9, 1, 1000 + 10 * i, 5);
    }
    assert_int_equal(jt_segment_read(&record, &read, &err), 0);
    assert_same(&read, &series);
    jt_series_free(&series);
    jt_series_free(&read);
}

TEST(the_last_two_values_may_lie_off_the_others_grid)
{
    /* clang-format off */
    static const unsigned char expected[] = {
        4, 4, 1, 30,                         /* with remainders; 4 samples, 1 column, 30 ms */
        0, 10, 0, 0, 0x80, 0x80, 0x04, 0x3f, /* times: from 0, in tens with no remainders, one a sample, no residuals */
        1, 0, 0, 0, 20, 3, 7, 0, 0, 0, 87,   /* 0, 20, 63, 87: in twenties with remainders of 3 and 7, no slope, no bits */
        2, 4, 2,                             /* the symbols of +1, +2, +1 */
    };
    /* clang-format on */
    static const int64_t values[] = { 0, 20, 63, 87 };
    struct jt_series series = { 0 }, read = { 0 };
    struct jt_record record = { .at = 1000, .body = expected, .body_size = sizeof expected };
    struct jt_error err;
    for (int i = 0; i < 4; i++)
        jt_series_add(&series, 1, 0, 1000 + 10 * i, values[i]);
    assert_int_equal(jt_segment_read(&record, &read, &err), 0);
    assert_same(&read, &series);
    jt_series_free(&series);
    jt_series_free(&read);
}

TEST(rounded_values_cost_no_bits_for_the_digits_that_they_lack)
{
    uint64_t seed = 5;
    struct jt_series series = { 0 };
    struct jt_buffer records = { 0 };
    for (int64_t i = 0, value = 0; i < 1000; i++, value += 10000 * chance(&seed, 256))
        jt_series_add(&series, 1, 0, i * 1000, i >= 998 ? value + 4321 + i : value);
    jt_segment_write(&records, &subject, &series, (struct jt_segment_options){ 0 });
    assert_in_range(records.size, 1000, 1200); /* 8 bits of noise each; unrounded it would be over 21 */
    jt_buffer_free(&records);
    round_trip(&series, false);
}

TEST(a_downsampled_column_keeps_its_times_and_kept_points_and_is_straight_between)
{
    struct jt_series series = { 0 }, kept = { 0 }, straight = { 0 }, read = { 0 };
    struct jt_buffer records = { 0 };
    for (int64_t i = 0; i <= 20; i++) {
        jt_series_add(&series, 1, 0, i * 1000, i * i);
        jt_series_add(&straight, 1, 0, i * 1000, i <= 10 ? 10 * i : 100 + 30 * (i - 10));
        jt_series_add(&series, 2, 0, i * 1000, i * i);
        jt_series_add(&straight, 2, 0, i * 1000, i * i);
    }
    jt_series_add(&kept, 1, 0, 10000, 100);
    jt_segment_write(&records, &subject, &series, (struct jt_segment_options){ .kept = &kept });
    read_all(&records, &read);
    assert_same(&read, &straight);
    jt_series_free(&series);
    jt_series_free(&kept);
    jt_series_free(&straight);
    jt_series_free(&read);
    jt_buffer_free(&records);
}

/* The first record of a random series; every other one is downsampled. */
static struct jt_record make_segment(struct jt_buffer *bytes, uint64_t *seed, int64_t samples)
{
    struct jt_series series = { 0 }, kept = { 0 };
    struct jt_record record;
    struct jt_error err;
    make_series(&series, seed, samples, JT_SECOND);
    for (size_t i = 0; i < series.columns[0].count; i += 3)
        *jt_column_extend(jt_series_column(&kept, 1, 0), 1) = series.columns[0].points[i];
    jt_segment_write(bytes, &subject, &series, (struct jt_segment_options){ chance(seed, 2) ? &kept : NULL });
    assert_int_equal(jt_record_read(bytes->data, bytes->size, &record, &err), 0);
    jt_series_free(&series);
    jt_series_free(&kept);
    return record;
}

/* From a copy of just that size, so that the sanitizer sees a read past its end. */
static int read_copy(struct jt_record record, size_t size, struct jt_series *series, struct jt_error *err)
{
    unsigned char *copy = jt_alloc(size, 1);
    record.body = memcpy(copy, record.body, size < record.body_size ? size : record.body_size);
    record.body_size = size;
    int result = jt_segment_read(&record, series, err);
    free(copy);
    return result;
}

TEST(a_body_that_is_cut_short_or_goes_on_is_refused)
{
    uint64_t seed = 3;
    for (int round = 0; round < 40; round++) {
        struct jt_buffer bytes = { 0 };
        struct jt_error err;
        struct jt_record record = make_segment(&bytes, &seed, round % 2 ? 5 : 100);
        for (size_t size = 0; size <= record.body_size + 1; size++)
            assert_int_equal(read_copy(record, size, NULL, &err), size == record.body_size ? 0 : -1);
        jt_buffer_free(&bytes);
    }
}

TEST(a_garbled_body_is_refused_or_gives_points_in_order_and_in_range)
{
    uint64_t seed = 4;
    int refused = 0, accepted = 0;
    for (int round = 0; round < 10000; round++) {
        struct jt_series read = { 0 };
        struct jt_buffer bytes = { 0 };
        struct jt_error err;
        struct jt_record record = make_segment(&bytes, &seed, round % 4 ? 6 : 80);
        ((unsigned char *)record.body)[chance(&seed, (int64_t)record.body_size)] ^= 1 + chance(&seed, 255);
        bool good = read_copy(record, record.body_size, &read, &err) == 0;
        *(good ? &accepted : &refused) += 1;
        for (const struct jt_column *column = read.columns; good && column < read.columns + read.count; column++)
            for (size_t p = 0; p < column->count; p++) {
                assert_in_range(column->points[p].at, p ? column->points[p - 1].at + 1 : record.at,
                                jt_window_of(record.at) + JT_SEGMENT_WINDOW - 1);
                assert_in_range(column->points[p].value, 0, JT_VALUE_MAX);
            }
        jt_series_free(&read);
        jt_buffer_free(&bytes);
    }
    assert_true(refused > 1000 && accepted > 100);
}

TEST(a_claim_beyond_the_limit_and_a_later_form_are_refused)
{
    static const unsigned char huge[] = { 0, 0x80, 0x80, 0x20, 2, 0 }, later[] = { 8, 1, 1, 0 }; /* 2^19 by 2 */
    struct jt_error err;
    assert_int_equal(jt_segment_read(&(struct jt_record){ .body = huge, .body_size = sizeof huge }, NULL, &err),
                     -1);
    assert_contains(err.text, "more than 524288");
    assert_int_equal(jt_segment_read(&(struct jt_record){ .body = later, .body_size = sizeof later }, NULL, &err),
                     -1);
    assert_int_equal(err.errnum, ENOTSUP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_series_comes_back_as_it_was),
        cmocka_unit_test(what_is_too_large_for_one_record_is_split),
        cmocka_unit_test(the_bytes_are_those_of_version_1),
        cmocka_unit_test(the_last_two_values_may_lie_off_the_others_grid),
        cmocka_unit_test(rounded_values_cost_no_bits_for_the_digits_that_they_lack),
        cmocka_unit_test(a_downsampled_column_keeps_its_times_and_kept_points_and_is_straight_between),
        cmocka_unit_test(a_body_that_is_cut_short_or_goes_on_is_refused),
        cmocka_unit_test(a_garbled_body_is_refused_or_gives_points_in_order_and_in_range),
        cmocka_unit_test(a_claim_beyond_the_limit_and_a_later_form_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
