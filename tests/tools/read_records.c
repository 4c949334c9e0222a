/* read_records [--cluster NAME] [--timezone ZONE] [--columns LIST] [--encoding NAME] [--delimiter TEXT]
 *              [--time-format STRFTIME] FILE...
 *
 * Reads files as `jobtally import` does, but without a database. Prints one JSON object: the counts, what was set
 * aside, the steps, the jobs that never started, and the runs that follow from all the records under the built-in
 * rates. Exits with 1 where import would.
 */
#include <stdio.h>

#include "ingest/readers/reader.h"
#include "model/run/derive.h"
#include "model/run/sched_steps.h"

struct results {
    GHashTable *jobs; /* "cluster raw_id" to struct jt_sched_records */
    json_t *set_aside;
    json_t *steps; /* of all records, each with its raw id */
    int64_t steps_omitted;
};

static void keep_steps(struct results *results, const struct jt_sched_record *run)
{
    struct jt_sched_step step;
    jt_fields_init(jt_sched_step_fields, &step);
    for (const char *cursor = run->steps; jt_sched_steps_next(&cursor, &step);)
        json_array_append_new(results->steps, jt_fields_to_json(jt_sched_step_fields, &step,
                                                                json_pack("{ss}", "raw_id", run->raw_id)));
    results->steps_omitted += jt_or(run->steps_omitted, 0);
}

static int keep_run(void *context, struct jt_sched_record *run, int64_t line, struct jt_error *err)
{
    (void)line, (void)err;
    struct results *results = context;
    keep_steps(results, run);
    g_autofree char *key = jt_format("%s %s", run->cluster, run->raw_id);
    if (!g_hash_table_contains(results->jobs, key))
        g_hash_table_insert(results->jobs, g_strdup(key), g_new0(struct jt_sched_records, 1));
    jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(g_hash_table_lookup(results->jobs, key)), run);
    return 0;
}

static int keep_rejected(void *context, const struct jt_reading *reading, const struct jt_rejected *rejected,
                         struct jt_error *err)
{
    (void)err;
    struct results *results = context;
    g_autofree char *reason = jt_text_utf8(reading->problem.text),
                    *evidence = jt_text_printable(rejected->evidence);
    json_array_append_new(results->set_aside, json_pack("{ss ss}", "reason", reason, "evidence", evidence));
    return 0;
}

static json_t *derive_runs(GHashTable *jobs, json_t *unstarted)
{
    json_t *printed = json_array();
    struct jt_rate_book rates;
    jt_rate_book_init(&rates);
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(jobs), (GCompareFunc)g_strcmp0);
    for (const GList *key = keys; key; key = key->next) {
        struct jt_sched_records *records = g_hash_table_lookup(jobs, key->data);
        struct jt_runs runs = { 0 };
        jt_derive_runs(&runs, records, &(struct jt_observations){ 0 }, "", &(struct jt_policy){ .rates = &rates });
        for (size_t i = 0; i < runs.count; i++)
            json_array_append_new(printed,
                                  jt_fields_to_json(jt_sched_record_fields, &runs.items[i].record, json_object()));
        for (size_t i = 0; i < runs.unstarted_count; i++)
            json_array_append_new(
                unstarted, jt_fields_to_json(jt_sched_record_fields, &runs.unstarted[i].record, json_object()));
        jt_runs_free(&runs);
        jt_sched_records_free(records);
    }
    jt_rate_book_free(&rates);
    return printed;
}

int main(int argc, char **argv)
{
    g_autofree char *cluster = NULL, *zone_name = NULL, *columns = NULL, *encoding = NULL;
    g_autofree char *delimiter = NULL, *time_format = NULL;
    const GOptionEntry flags[] = { { "cluster", 0, 0, G_OPTION_ARG_STRING, &cluster },
                                   { "timezone", 0, 0, G_OPTION_ARG_STRING, &zone_name },
                                   { "columns", 0, 0, G_OPTION_ARG_STRING, &columns },
                                   { "encoding", 0, 0, G_OPTION_ARG_STRING, &encoding },
                                   { "delimiter", 0, 0, G_OPTION_ARG_STRING, &delimiter },
                                   { "time-format", 0, 0, G_OPTION_ARG_STRING, &time_format },
                                   { 0 } };
    g_autoptr(GOptionContext) parser = g_option_context_new("FILE...");
    g_option_context_add_main_entries(parser, flags, NULL);
    struct jt_error err;
    if (!g_option_context_parse(parser, &argc, &argv, NULL) || jt_encoding_check(encoding, &err) < 0 ||
        jt_read_options_check(delimiter, time_format, &err) < 0)
        return JT_EXIT_USAGE;

    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier(zone_name ? zone_name : "UTC");
    g_autoptr(GHashTable) jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct results results = { jobs, json_array(), json_array() };
    struct jt_read_options how = { zone,
                                   cluster,
                                   columns,
                                   .on_run = keep_run,
                                   .on_rejected = keep_rejected,
                                   .context = &results,
                                   .delimiter = delimiter,
                                   .time_format = time_format };
    struct jt_import_counts counts = { 0 };
    bool failed = false;
    for (int i = 1; i < argc; i++) {
        g_autoptr(jt_input) input = jt_input_open(argv[i], encoding, &err);
        if (!input || jt_read_input(input, &how, &counts, &err) < 0) {
            jt_log_error(&err);
            failed = true;
        }
    }
    json_t *unstarted = json_array();
    json_auto_t *printed = json_pack("{sI sI sI so so}", "finished", (json_int_t)counts.finished, "open",
                                     (json_int_t)counts.open, "never_ran", (json_int_t)counts.never_ran,
                                     "set_aside", results.set_aside, "runs", derive_runs(jobs, unstarted));
    json_object_set_new(printed, "unstarted", unstarted);
    json_object_set_new(printed, "steps", results.steps);
    json_object_set_new(printed, "steps_omitted", json_integer(results.steps_omitted));
    json_dumpf(printed, stdout, JSON_INDENT(1));
    return failed || counts.set_aside ? JT_EXIT_FAILED : JT_EXIT_DONE;
}
