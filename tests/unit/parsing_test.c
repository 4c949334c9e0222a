/* Numbers, times, host lists and text. */
#include "tests/unit/unit.h"

#include "lib/base/cpuset.h"
#include "lib/base/hostlist.h"

TEST(sizes_and_durations_keep_their_fractions)
{
    assert_int_equal(jt_parse_size("1.5G", 1), 1536 * JT_MIB);
    assert_int_equal(jt_parse_size("62.50G", 1), 64000 * JT_MIB);
    assert_int_equal(jt_parse_size("512 MiB", 1), 512 * JT_MIB);
    assert_int_equal(jt_parse_size("7", JT_MIB), 7 * JT_MIB);
    assert_int_equal(jt_parse_duration("1.5h"), 5400000);
    assert_int_equal(jt_parse_millionths("0.000001"), 1);
}

TEST(doubtful_numbers_are_refused)
{
    const char *bad[] = { "", "-1", "1,5", "1.", "1e3", " 1", "99999999999999999999", "0x10" };
    for (size_t i = 0; i < JT_COUNT(bad); i++) {
        assert_false(jt_known(jt_parse_millionths(bad[i])));
        assert_false(jt_known(jt_parse_size(bad[i], 1)));
    }
    assert_false(jt_known(jt_parse_millionths("0.0000001")));
    assert_false(jt_known(jt_parse_size("99999999P", 1)));
    assert_false(jt_known(jt_parse_duration("30")));
}

TEST(small_and_large_figures_stay_readable)
{
    assert_string_equal(jt_format_number(576).text, "576");
    assert_string_equal(jt_format_number(1200).text, "1200");
    assert_string_equal(jt_format_number(0.00012345).text, "0.000123");
    assert_string_equal(jt_format_duration(3 * JT_HOUR + 20 * JT_MINUTE).text, "3 h 20 min");
    assert_string_equal(jt_format_size(1536 * JT_MIB).text, "1.5 GiB");
    assert_string_equal(jt_format_percent(0.996).text, "99.6 %");
}

TEST(times_are_rfc_3339)
{
    const int64_t billennium = 1000000000 * JT_SECOND;
    assert_string_equal(jt_time_format(billennium + 50).text, "2001-09-09T01:46:40.050Z");
    assert_int_equal(jt_time_parse("2001-09-09T03:46:40.05+02:00"), billennium + 50);
    assert_false(jt_known(jt_time_parse("2001-09-09T01:46:40")));
    assert_int_equal(jt_time_parse("2001-09-08T23:59:60-01:46"), billennium - 40 * JT_SECOND);
    const char *bad[] = { "2026-02-29T00:00:00Z",      "2026-2-01T00:00:00Z",   "2026-02-01 00:00:00Z",
                          "2026-02-01T24:00:00Z",      "2026-02-01T00:00:61Z",  "2026-02-01T00:00:00+0100",
                          "2026-02-01T00:00:00+24:00", "2026-02-01T00:00:00Z ", "1969-12-31T23:59:59Z" };
    for (size_t i = 0; i < JT_COUNT(bad); i++)
        assert_false(jt_known(jt_time_parse(bad[i])));
}

static void assert_hosts(const char *list, const char *expected)
{
    struct jt_strings hosts = { 0 };
    struct jt_error err;
    assert_int_equal(jt_hostlist_expand(list, &hosts, &err), 0);
    char *joined = jt_strings_join(&hosts, " ");
    assert_string_equal(joined, expected);
    free(joined);
    jt_strings_free(&hosts);
}

TEST(host_lists_keep_padding_and_multiply)
{
    assert_hosts("a1,d-13n[03,05,09-10]", "a1 d-13n03 d-13n05 d-13n09 d-13n10");
    assert_hosts("r[0-1]_b[9-10]", "r0_b10 r0_b9 r1_b10 r1_b9");
    assert_hosts("n[1, 2], n1", "n1 n2");
}

TEST(broken_and_huge_host_lists_are_refused)
{
    const char *bad[] = { "n[1",
                          "n1]",
                          "n[]",
                          "n[2-1]",
                          "n[a]",
                          "n[1-]",
                          "n[[1]]",
                          "n[0-18446744073709551615]",
                          "n[0-999][0-999][0-999]" };
    for (size_t i = 0; i < JT_COUNT(bad); i++) {
        struct jt_strings hosts = { 0 };
        struct jt_error err;
        assert_int_equal(jt_hostlist_expand(bad[i], &hosts, &err), -1);
        jt_strings_free(&hosts);
    }
}

TEST(cpu_lists_join)
{
    struct jt_cpuset set = { 0 };
    assert_true(jt_cpuset_add_list(&set, "0-3,192-195\n"));
    assert_true(jt_cpuset_add_list(&set, "3-4,64"));
    assert_false(jt_cpuset_add_list(&set, "0-99999"));
    char *text = jt_cpuset_format(&set);
    assert_string_equal(text, "0-4,64,192-195");
    assert_int_equal(jt_cpuset_count(&set), 10);
    free(text);
}

TEST(any_bytes_become_valid_utf8)
{
    /* Whole characters; then a cut one, an overlong slash, a surrogate, and a code beyond Unicode. */
    char *text = jt_text_utf8("größe 🧬 \xe6\xb5 \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2");
    assert_string_equal(text, "größe 🧬 �� �� ��� ���� �");
    free(text);
    text = jt_text_printable("ö\xf6\x1b\xc2\x9b\xe2\x80\xae.");
    assert_string_equal(text, "ö\\xf6\\x1b\\x9b\\u202e.");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_durations_keep_their_fractions),
        cmocka_unit_test(doubtful_numbers_are_refused),
        cmocka_unit_test(small_and_large_figures_stay_readable),
        cmocka_unit_test(times_are_rfc_3339),
        cmocka_unit_test(host_lists_keep_padding_and_multiply),
        cmocka_unit_test(broken_and_huge_host_lists_are_refused),
        cmocka_unit_test(cpu_lists_join),
        cmocka_unit_test(any_bytes_become_valid_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
