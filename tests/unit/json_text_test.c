/* The quick way of writing reals gives what jansson gives. */
#include <math.h>
#include <stdlib.h>

#include "reports/render/json_text.h"
#include "tests/unit/unit.h"

static void assert_as_jansson(double value)
{
    json_t *list = json_pack("[f]", value);
    char *expected = json_dumps(list, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    struct jt_buffer text = { 0 };
    jt_json_text(list, &text);
    text.data[text.size - 1] = '\0'; /* the line's end */
    assert_string_equal(text.data, expected);
    jt_buffer_free(&text);
    free(expected);
    json_decref(list);
}

static void reals_around_each_power_of_ten(void **state)
{
    (void)state;
    for (int power = -6; power < 18; power++)
        for (int step = -60; step <= 60; step++) {
            assert_as_jansson(pow(10, power) * (1 + step * 0x1p-52));
            assert_as_jansson(pow(10, power) * (1 + step * 5e-8));
        }
}

static void random_reals_short_ones_and_ties(void **state)
{
    (void)state;
    unsigned short seed[3] = { 1, 2, 3 };
    for (int i = 0; i < 50000; i++) {
        double value = pow(10, erand48(seed) * 20 - 5);
        assert_as_jansson(value);
        assert_as_jansson(-value);
        assert_as_jansson(round(value * 100) / 100);
        assert_as_jansson(round(value * 4096) / 4096);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(reals_around_each_power_of_ten),
                                        cmocka_unit_test(random_reals_short_ones_and_ties) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
