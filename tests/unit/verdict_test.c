/* What a job's document says of its runs together: the verdict, the notes, and an array's advice. */
#include "tests/unit/scene.h"

#include "lib/base/json.h"
#include "reports/documents/job_document.h"
#include "reports/documents/job_page/report.h"

enum { TASKS_MAX = 4 };

/* A job, or one task of an array. Zero means completed, on one CPU, with 16 GiB and a limit of a day. */
struct task {
    int seconds, limit;
    struct seen seen; /* no collector saw it unless it was busy */
    const char *state, *partition, *rates;
    int64_t cpus, memory, signal;
};
#define NEEDS(bytes, ...) .seen = { .busy_cores = 1, .need = (bytes), .bound = (bytes), __VA_ARGS__ }

static const struct jt_run *derive_task(struct scene *scene, struct task task, size_t number)
{
    struct jt_sched_record *record = state_run(scene, "n1", 0, task.seconds, task.cpus ? task.cpus : 1);
    record->nodes = 1;
    record->memory_bytes = task.memory ? task.memory : 16 * JT_GIB;
    record->time_limit_ms = task.limit ? task.limit * JT_SECOND : JT_DAY;
    record->exit_signal = unless_zero(task.signal);
    replace(&record->state, task.state);
    replace(&record->partition, task.partition);
    if (jt_text_equal(task.state, "running"))
        record->ended_at = JT_UNKNOWN;
    if (number) {
        char id[32];
        snprintf(id, sizeof id, "9_%zu", number);
        replace(&record->job_id, id);
        replace(&record->raw_id, id + 2);
        replace(&record->parent_id, "9");
    }
    task.seen.to = task.seconds;
    if (task.seen.busy_cores)
        observe(scene, task.seen);
    return derive(scene, task.rates ? task.rates : "", 1);
}

static json_t *job; /* the last document */
static char *report;

static void make_document(const struct task *tasks, size_t count)
{
    struct scene scenes[TASKS_MAX] = { 0 };
    const struct jt_run *runs[TASKS_MAX];
    for (size_t i = 0; i < count; i++)
        runs[i] = derive_task(&scenes[i], tasks[i], count > 1 ? i + 1 : 0);
    json_decref(job);
    free(report);
    job = jt_job_document(runs, count, &(struct jt_strings){ 0 });
    report = jt_job_text(job);
    for (size_t i = 0; i < count; i++)
        clear(&scenes[i]);
}
#define TASKS(...) make_document((struct task[]){ __VA_ARGS__ }, JT_COUNT(((struct task[]){ __VA_ARGS__ })))
#define JOB(...) TASKS({ __VA_ARGS__ })
/* Two tasks of 10 minutes and 1 GiB that completed, and others. */
#define ARRAY_WITH(...) TASKS({ 600, NEEDS(JT_GIB) }, { 600, NEEDS(JT_GIB) }, __VA_ARGS__)

#define assert_text(path, expected) assert_string_equal(jt_text_at(job, path), expected)
#define assert_part(path, part) assert_contains(jt_text_at(job, path), part)

/* The value at that path as compact JSON, until the next call. */
static const char *json_of(const char *path)
{
    static char text[4096];
    size_t size = json_dumpb(jt_json_at(job, path), text, sizeof text - 1, JSON_COMPACT | JSON_ENCODE_ANY);
    assert_true(size < sizeof text);
    text[size] = '\0';
    return text;
}

static const char *finding(size_t place, const char *key)
{
    return jt_text_at(json_array_get(jt_json_at(job, "findings"), place), key);
}

TEST(one_thread_per_core_is_a_good_job)
{
    JOB(600, 900, { .busy_cores = 8, .need = 6 * JT_GIB, .bound = 6 * JT_GIB, .cpus = 16, .cores = 8 }, .cpus = 16,
        .memory = 8 * JT_GIB, .rates = "[class default]\nthreads_per_core = 2");
    assert_string_equal(json_of("cpu.efficiency"), "1");
    assert_string_equal(json_of("cpu.thread_efficiency"), "0.5");
    assert_string_equal(json_of("findings"), "[]");
    assert_text("verdict.grade", "good");
    assert_contains(json_of("notes"), "as seff does, the CPU efficiency is 50 %");
}

TEST(an_arrays_advice_fits_its_largest_task)
{
    TASKS({ 600, NEEDS(JT_GIB) }, { 1200, NEEDS(5 * JT_GIB) }, { 900, NEEDS(2 * JT_GIB) });
    assert_string_equal(json_of("array.tasks"), "3");
    assert_string_equal(json_of("array.failed"), "[]");
    assert_contains(json_of("array.slowest"), "[{\"job_id\":\"9_2\"");
    assert_string_equal(json_of("array.elapsed_seconds"), "{\"min\":600,\"median\":900,\"max\":1200}");
    assert_text("array.request", "#SBATCH --mem=7G --time=00:30:00");
    assert_int_equal(json_array_size(jt_json_at(job, "findings")), 2);
    for (size_t i = 0; i < 2; i++)
        assert_string_equal(finding(i, "advice"), "This fits every task: #SBATCH --mem=7G --time=00:30:00");
}

TEST(tasks_that_failed_for_other_reasons_do_not_block_an_arrays_advice)
{
    ARRAY_WITH({ 120, NEEDS(JT_GIB), .state = "failed" }, { 0, .state = "failed" });
    assert_text("array.request", "#SBATCH --mem=1300M --time=00:15:00");
    assert_int_equal(json_array_size(jt_json_at(job, "findings")), 2);
    for (size_t i = 0; i < 2; i++)
        assert_contains(finding(i, "advice"), "This fits every task that completed:");
    assert_contains(json_of("notes"), "rests on the tasks that completed");
    assert_text("verdict.grade", "fair");
    assert_text("verdict.text", "2 of the 4 tasks failed.");
    assert_part("verdict.advice", "Find out why they failed");
}

TEST(an_arrays_request_is_never_less_than_an_unfinished_task_needed)
{
    ARRAY_WITH({ 7200, NEEDS(5 * JT_GIB), .state = "cancelled" });
    assert_text("array.request", "#SBATCH --mem=7G --time=03:00:00");
    ARRAY_WITH({ 120, NEEDS(JT_GIB), .state = "failed", .signal = 9 }); /* perhaps killed for memory */
    assert_text("array.request", "#SBATCH --mem=16G --time=00:15:00");
    ARRAY_WITH({ 120, NEEDS(JT_GIB), .state = "running" });
    assert_text("array.request", "#SBATCH --mem=16G --time=24:00:00");
    ARRAY_WITH({ 120, NEEDS(JT_GIB), .state = "out_of_memory" });
    assert_text("array.request", "#SBATCH --mem=32G --time=24:00:00");
    assert_part("verdict.advice", "not known");
    ARRAY_WITH({ 120, NEEDS(JT_GIB, .cpus = 1, .cores = 1, .node_cpus = 1), .state = "out_of_memory" });
    assert_part("array.request", "--mem=16G"); /* it had the whole node, so there is no more to be had */
}

TEST(a_job_that_failed_is_not_told_that_all_is_well)
{
    JOB(600, 900, NEEDS(JT_GIB / 2), .memory = JT_GIB);
    assert_text("verdict.grade", "good");
    assert_text("verdict.advice", "Nothing.");
    JOB(600, 900, NEEDS(JT_GIB / 2), .memory = JT_GIB, .state = "node_fail");
    assert_text("verdict.grade", "fair");
    assert_text("verdict.advice", "The job is not at fault. Submit again what was lost.");
    JOB(600, 900, NEEDS(JT_GIB / 2), .memory = JT_GIB, .state = "failed");
    assert_text("verdict.grade", "fair");
    assert_part("verdict.advice", "Find out why it failed:");
    char third_line[256];
    assert_int_equal(sscanf(report, "%*[^\n]\n%*[^\n]\n%255[^\n]", third_line), 1);
    assert_contains(third_line, "Find out why it failed");
}

TEST(a_missed_deadline_is_a_timeout_and_not_a_failure)
{
    JOB(120, NEEDS(JT_GIB), .state = "deadline");
    assert_text("verdict.text", "The job timed out, though it used the machine well until then.");
    ARRAY_WITH({ 120, NEEDS(JT_GIB), .state = "deadline" });
    assert_text("verdict.text", "1 of the 3 tasks timed out.");
    ARRAY_WITH({ 120, NEEDS(JT_GIB), .state = "deadline" }, { 120, NEEDS(JT_GIB), .state = "failed" });
    assert_text("verdict.text", "2 of the 4 tasks failed or timed out.");
    assert_string_equal(json_of("array.failed"), "[\"9_3\",\"9_4\"]");
    assert_contains(report, "\nFailed   9_4\nTimeout  9_3\n");
}

TEST(the_first_change_is_for_what_the_verdict_names)
{
    JOB(600, 3600, { .busy_cores = 2, .need = JT_GIB, .bound = JT_GIB, .more = { { JT_OOM_KILLS, .level = 1 } } },
        .cpus = 4, .memory = JT_GIB);
    assert_string_equal(finding(0, "id"), "low_cpu");
    assert_string_equal(finding(1, "id"), "out_of_memory");
    assert_null(finding(2, "id"));
    assert_part("verdict.text", "out of memory");
    assert_true(jt_text_ends_with(jt_text_at(job, "verdict.advice"), "#SBATCH --mem=2G"));
}

TEST(an_apu_whose_gpu_nobody_measured_is_neither_praised_nor_blamed)
{
    struct task task = { 600, 900, NEEDS(JT_GIB), .cpus = 4, .partition = "apu" };
    task.seen.busy_cores = 4;
    TASKS(task);
    assert_text("verdict.grade", "unknown");
    task.seen.busy_cores = 0.2;
    TASKS(task, task);
    assert_text("array.request", "#SBATCH --mem=16G --time=00:15:00");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_thread_per_core_is_a_good_job),
        cmocka_unit_test(an_arrays_advice_fits_its_largest_task),
        cmocka_unit_test(tasks_that_failed_for_other_reasons_do_not_block_an_arrays_advice),
        cmocka_unit_test(an_arrays_request_is_never_less_than_an_unfinished_task_needed),
        cmocka_unit_test(a_job_that_failed_is_not_told_that_all_is_well),
        cmocka_unit_test(a_missed_deadline_is_a_timeout_and_not_a_failure),
        cmocka_unit_test(the_first_change_is_for_what_the_verdict_names),
        cmocka_unit_test(an_apu_whose_gpu_nobody_measured_is_neither_praised_nor_blamed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
