/* The rates in force, and every stored version. */
#include "model/charge/rates.h"
#include "lib/base/memory.h"
#include "lib/db/site.h"
#include "reports/documents/rates_document.h"
#include "reports/questions/table.h"

/* Where there is no database yet, the built-in rates hold. */
static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    jt_auto(jt_rate_book) book = { 0 };
    jt_rate_book_init(&book);
    if (q->db && jt_rate_book_take(&book, jt_site_rates(q->db, 0, err), err) < 0)
        return NULL;
    return jt_rates_document(&book, jt_now_ms());
}

static json_t *applies_to(const json_t *class)
{
    jt_auto(jt_buffer) text = { 0 };
    const char *key;
    json_t *value;
    size_t i;
    json_object_foreach (json_object_get(class, "match"), key, value)
        jt_buffer_printf(&text, "%s%s %s", text.size ? ", or " : "", key, json_string_value(value));
    if (jt_text_at(class, "cluster"))
        jt_buffer_printf(&text, "; only on %s", jt_text_at(class, "cluster"));
    json_array_foreach (json_object_get(class, "free_states"), i, value)
        jt_buffer_printf(&text, "%s%s", i ? ", " : "; free if ", json_string_value(value));
    json_object_foreach (json_object_get(class, "gpu_weights"), key, value)
        jt_buffer_printf(&text, "; gpu_weight.%s = %.12g", key, json_number_value(value));
    if (json_is_true(json_object_get(class, "built_in")))
        jt_buffer_puts(&text, " (built in)");
    return json_string(text.data);
}

static const char *const clocks[] = { "walltime", "held", NULL };

static const struct jt_list_column columns[] = {
    { "Class", "class", JT_CELL_TEXT, 0, "Its name." },
    { NULL, "built_in", JT_CELL_FLAG, 0, "Whether it comes with jobtally, and not from a rates file." },
    { NULL, "cluster", JT_CELL_TEXT, JT_NULLABLE, "The only cluster that it is for." },
    { "Weight", "weight", JT_CELL_NUMBER, 0, "Charged hours for each core-hour." },
    { "GPU weight", "gpu_weight", JT_CELL_NUMBER, 0, "Charged hours for each GPU-hour." },
    { "Threads/core", "threads_per_core", JT_CELL_COUNT, JT_NULLABLE, "The scheduler's CPUs in one core." },
    { "Basis", "basis", JT_CELL_TEXT, 0, "Which cores are billed." },
    { NULL, "elapsed", JT_CELL_TEXT, 0, "Which time is billed.", .choices = clocks },
    { NULL, "cores", JT_CELL_COUNT, JT_NULLABLE, "Cores of one node." },
    { NULL, "gpus", JT_CELL_COUNT, JT_NULLABLE, "GPUs of one node." },
    { NULL, "memory_bytes", JT_CELL_SIZE, JT_NULLABLE, "Memory of one node." },
    { NULL, "free_states", JT_CELL_NAMES, 0, "Runs that end in these states cost nothing." },
    { "Applies to", "applies", JT_CELL_PROSE, .derive = applies_to },
    { 0 },
};

static const char *version_of(struct jt_page *page, const json_t *version)
{
    const char *start = "at any time";
    if (jt_text_at(version, "valid_from"))
        start = jt_page_say(page, "from %s", jt_figure(version, "valid_from", JT_CELL_TIME).text);
    return jt_page_say(page, "version %s, for runs that start %s",
                       jt_figure(version, "version", JT_CELL_NUMBER).text, start);
}

static void fill_page(struct jt_page *page, const json_t *rates)
{
    const json_t *versions = jt_json_at(rates, "versions");
    jt_page_printf(page, JT_BLOCK_PARAGRAPH, NULL, "In force: %s. The first matching class wins.",
                   version_of(page, rates));
    jt_page_add_list(page, jt_rates_question.lists, rates);
    for (size_t i = 1; i < json_array_size(versions); i++) { /* the first is built in */
        const json_t *version = json_array_get(versions, i);
        if (jt_number_at(version, "version") != jt_number_at(rates, "version"))
            jt_page_printf(page, JT_BLOCK_PARAGRAPH, NULL, "Also stored: %s.", version_of(page, version));
    }
}

const struct jt_question jt_rates_question = {
    .syntax = {
        .name = "jobtally rates show",
        .summary = "Show the rates that are in force.",
        .examples = "  jobtally rates show --format json\n",
    },
    .paths = { "/rates" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Rates",
    .answer = answer,
    .is_bare = true,
    .lists = { { "classes", columns, "Class", .csv_has_every_key = true } },
    .title = "Rates",
    .page = fill_page,
};
