/* The site's days. */
#include "tests/unit/unit.h"

#include "model/charge/calendar.h"

static int64_t hours_between(const char *zone_name, const char *date, const char *next)
{
    GTimeZone *zone = g_time_zone_new_identifier(zone_name);
    int64_t length = jt_date_start(zone, next) - jt_date_start(zone, date);
    g_time_zone_unref(zone);
    return length / JT_HOUR;
}

TEST(a_day_on_which_the_clocks_change_has_its_true_length)
{
    assert_int_equal(hours_between("Europe/Berlin", "2026-03-29", "2026-03-30"), 23);
    assert_int_equal(hours_between("Europe/Berlin", "2026-10-25", "2026-10-26"), 25);
    assert_int_equal(hours_between("America/Havana", "2023-03-12", "2023-03-13"), 23); /* it has no midnight */
    assert_int_equal(hours_between("America/Havana", "2023-11-05", "2023-11-06"), 25); /* it has two */
    assert_int_equal(hours_between("Pacific/Apia", "2011-12-30", "2011-12-31"), 0);    /* it was skipped */
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_day_on_which_the_clocks_change_has_its_true_length) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
