/* The server's queue never has more questions at work than places. */
#include "reports/server/fair_queue.h"
#include "tests/unit/unit.h"

TEST(a_question_that_finds_no_larger_place_keeps_its_own_until_it_ends)
{
    struct jt_fair_queue *queue = jt_fair_queue_new(1, 1, 1);
    struct jt_turn heavy = { "ann" }, growing = { "bob" }, next = { "cy" };
    assert_true(jt_turn_take(queue, &heavy, JT_LOAD_HEAVY, 0));
    assert_true(jt_turn_take(queue, &growing, JT_LOAD_ORDINARY, 0));
    assert_false(jt_turn_take(queue, &growing, JT_LOAD_HEAVY, 0));
    assert_false(jt_turn_take(queue, &next, JT_LOAD_ORDINARY, 0));

    assert_false(jt_turn_take(queue, &growing, JT_LOAD_HEAVY, 1)); /* one that waits is not at work */
    assert_true(jt_turn_take(queue, &next, JT_LOAD_ORDINARY, 0));
    jt_turn_end(queue, &heavy);
    assert_true(jt_turn_take(queue, &next, JT_LOAD_HEAVY, 0));
    jt_turn_end(queue, &next);
    jt_fair_queue_free(queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_question_that_finds_no_larger_place_keeps_its_own_until_it_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
