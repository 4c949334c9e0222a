#include "reports/server/pace.h"

#include <glib.h>

#include "tests/unit/unit.h"

static void a_full_house_holds_the_next_back_until_a_place_has_gone_stale(void **state)
{
    (void)state;
    struct jt_pace *pace = jt_pace_new(2);
    int64_t began = g_get_monotonic_time();
    for (int i = 0; i < 5; i++) /* nobody leaves, so the fifth needs a place that has gone stale twice */
        jt_pace_enter(pace);
    assert_true(g_get_monotonic_time() - began >= 2 * JT_PACE_US);
    jt_pace_free(pace);
}

static void one_who_lost_a_place_does_not_free_it_for_a_third(void **state)
{
    (void)state;
    struct jt_pace *pace = jt_pace_new(1);
    int64_t began = g_get_monotonic_time();
    uint64_t slow = jt_pace_enter(pace);
    jt_pace_enter(pace);
    jt_pace_leave(pace, slow);
    jt_pace_enter(pace);
    assert_true(g_get_monotonic_time() - began >= 2 * JT_PACE_US);
    jt_pace_free(pace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_house_holds_the_next_back_until_a_place_has_gone_stale),
        cmocka_unit_test(one_who_lost_a_place_does_not_free_it_for_a_third),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
