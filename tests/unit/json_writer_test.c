/* The JSON writer gives jansson's text, also for lazy lists and in pieces. */
#include "tests/unit/unit.h"

#include <glib.h>
#include <math.h>

#include "lib/base/fields.h"
#include "lib/base/json_writer.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

#define INDENTED (JSON_INDENT(2) | JSON_REAL_PRECISION(15) | JSON_ENSURE_ASCII)
#define EXACT (JSON_COMPACT | JSON_ENSURE_ASCII)

static void assert_like_jansson(const json_t *document)
{
    jt_auto(jt_buffer) indented = { 0 };
    jt_auto(jt_buffer) exact = { 0 };
    assert_int_equal(jt_json_write(document, (struct jt_json_output){ &indented }, NULL), 0);
    assert_int_equal(jt_json_write(document, (struct jt_json_output){ &exact, .is_exact = true }, NULL), 0);
    g_autofree char *wanted_exact = json_dumps(document, EXACT);
    g_autofree char *text = json_dumps(document, INDENTED);
    g_autofree char *wanted_indented = jt_format("%s\n", text);
    assert_string_equal(indented.data, wanted_indented);
    assert_string_equal(exact.data, wanted_exact);
    g_autofree char *stored = jt_json_stored(document);
    g_autofree char *wanted_stored = json_dumps(document, JSON_COMPACT);
    assert_string_equal(stored, wanted_stored);
}

static void structure_and_text_are_jansson_s(void **state)
{
    (void)state;
    json_auto_t *document =
        json_loads("{\"a\": [], \"b\": {}, \"\\u00e9\\\"\": [[], [{}], [[[[[[[[[[1, true, false, null]]]]]]]]]]],"
                   "\"c\": [\"\", \"a/b\\\\\", \"\\u009b\\u202e\\n\\u007f\\ud83d\\ude00\"],"
                   "\"d\": [0, -1, 100, 9223372036854775807, -9223372036854775808]}",
                   0, NULL);
    assert_non_null(document);
    assert_like_jansson(document);
}

static void assert_neighbours_like_jansson(double value)
{
    json_auto_t *numbers = json_pack("[ffff]", value, -value, nextafter(value, 0), nextafter(value, INFINITY));
    assert_like_jansson(numbers);
}

static void numbers_are_rounded_as_by_printf(void **state)
{
    (void)state;
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    assert_neighbours_like_jansson(0);
    for (int power = -20; power <= 20; power++) {
        assert_neighbours_like_jansson(pow(10, power));
        for (int i = 0; i < 500; i++) {
            assert_neighbours_like_jansson(g_rand_double(chance) * pow(10, power));
            assert_neighbours_like_jansson(ldexp(g_rand_int(chance), power - 10)); /* some of these are ties */
        }
    }
}

static void stored_fields_are_written_as_jansson_writes_them(void **state)
{
    (void)state;
    struct sample {
        const char *text;
        int64_t count, time;
        bool flag;
    } samples[] = {
        { NULL, JT_UNKNOWN, JT_UNKNOWN, false },      { "", 0, 0, true },
        { "plain", INT64_MAX, 1767225600123, false }, { "\"\xc3\xa9\\\n\x7f", -5, 1767225600000, true },
        { "not UTF-8: \xff", JT_UNKNOWN, 1, false },
    };
    static const struct jt_field fields[] = {
        JT_FIELD(sample, text, TEXT),
        JT_FIELD(sample, count, COUNT),
        JT_FIELD(sample, time, TIME),
        JT_FIELD(sample, flag, FLAG),
        { 0 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
        jt_auto(jt_buffer) written = { 0 };
        jt_fields_add_stored(&written, fields, &samples[i]);
        json_auto_t *json = jt_fields_to_stored_json(fields, &samples[i], json_object());
        g_autofree char *wanted = json_dumps(json, JSON_COMPACT);
        assert_string_equal(written.data, wanted);
    }
}

enum { ROWS = 5000, CELLS = 7 };

struct counts {
    struct jt_lazy_lists lazy;
    size_t ended, pieces;
    struct jt_buffer drained;
};

static void count_end(void *context)
{
    ((struct counts *)context)->ended++;
}

static json_t *make_cell(void *context, size_t index)
{
    (void)context;
    return json_integer((json_int_t)index);
}

static json_t *make_row(void *context, size_t index)
{
    struct counts *counts = context;
    assert_int_equal(counts->ended, index); /* the earlier rows' lists are gone */
    return jt_lazy_lists_add(&counts->lazy, (struct jt_item_maker){ index % CELLS, make_cell, counts, count_end });
}

static int drain(void *context, struct jt_buffer *out, struct jt_error *err)
{
    (void)err;
    struct counts *counts = context;
    assert_in_range(out->size, JT_JSON_PIECE, JT_JSON_PIECE + 100);
    jt_buffer_add(&counts->drained, out->data, out->size);
    counts->pieces++;
    out->size = 0;
    return 0;
}

static void lazy_lists_are_written_in_pieces_like_whole_ones(void **state)
{
    (void)state;
    json_auto_t *whole = json_array();
    for (size_t r = 0; r < ROWS; r++) {
        json_array_append_new(whole, json_array());
        for (size_t c = 0; c < r % CELLS; c++)
            json_array_append_new(json_array_get(whole, r), make_cell(NULL, c));
    }
    struct counts counts = { 0 };
    json_auto_t *rows =
        jt_lazy_lists_add(&counts.lazy, (struct jt_item_maker){ ROWS, make_row, &counts, count_end });
    jt_auto(jt_buffer) out = { 0 };
    struct jt_json_output output = { &out, &counts.lazy, .drain = drain, .context = &counts };
    assert_int_equal(jt_json_write(rows, output, NULL), 0);
    jt_lazy_lists_free(&counts.lazy);
    jt_buffer_add(&counts.drained, out.data, out.size - strlen("\n"));
    g_autofree char *written = jt_buffer_take(&counts.drained);
    g_autofree char *wanted = json_dumps(whole, INDENTED);
    assert_string_equal(written, wanted);
    assert_int_equal(counts.pieces, 1);
    assert_int_equal(counts.ended, ROWS + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(structure_and_text_are_jansson_s),
        cmocka_unit_test(numbers_are_rounded_as_by_printf),
        cmocka_unit_test(stored_fields_are_written_as_jansson_writes_them),
        cmocka_unit_test(lazy_lists_are_written_in_pieces_like_whole_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
