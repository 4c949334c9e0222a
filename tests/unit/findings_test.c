/* Each finding has a case that raises it, and near misses that do not. */
#include "tests/unit/scene.h"

/* What a run of 4 CPUs and 16 GiB, as long as `seconds`, is told. */
static const char *told(int seconds, struct seen seen)
{
    static char text[1024];
    struct scene scene = { 0 };
    struct jt_statement *said = state_run(&scene, "n1", 0, seconds, 4);
    said->memory_bytes = 16 * JT_GIB;
    said->gpus = seen.gpus;
    observe(&scene, seen);
    size_t size = json_dumpb(derive(&scene, "", 1)->findings, text, sizeof text - 1, 0);
    assert_true(size < sizeof text);
    text[size] = '\0';
    clear(&scene);
    return text;
}
#define TOLD(...) told(100, (struct seen){ .to = 100, __VA_ARGS__ })
#define assert_nothing(text) assert_string_equal(text, "[]")

TEST(low_cpu)
{
    assert_contains(TOLD(.busy_cores = 1), "On average 1 of 4 cores were busy (25 %)");
    assert_contains(TOLD(.busy_cores = 1), "--cpus-per-task=1");
    assert_contains(TOLD(.busy_cores = 2.5), "about 3 CPUs");
    assert_nothing(TOLD(.busy_cores = 2.7));
    assert_nothing(TOLD(.busy_cores = 2, .cpus = 4, .cores = 2));
    assert_nothing(TOLD(.busy_cores = 1, .gpus = 1, .gpu_load = { 0.9 }));
}

TEST(idle_gpu)
{
    assert_contains(TOLD(.busy_cores = 4, .gpus = 1), "\"critical\"");
    assert_contains(TOLD(.busy_cores = 4, .gpus = 2, .gpu_load = { 0.9, 0 }),
                    "1 of the job's 2 GPUs was never busy");
    assert_nothing(TOLD(.busy_cores = 4, .gpus = 2, .gpu_load = { 0.9, 0.01 }));
}

TEST(memory_overrequest_advises_from_the_upper_bound)
{
    assert_contains(TOLD(.busy_cores = 4, .need = JT_GIB, .bound = 5 * JT_GIB), "#SBATCH --mem=7G");
    assert_contains(TOLD(.busy_cores = 4, .need = JT_GIB, .cache = 15 * JT_GIB, .bound = 16 * JT_GIB),
                    "cannot be ruled out");
    assert_nothing(TOLD(.busy_cores = 4, .need = JT_GIB, .bound = 12 * JT_GIB)); /* a spike between samples */
    assert_nothing(TOLD(.busy_cores = 4, .need = 9 * JT_GIB, .bound = 9 * JT_GIB));
    assert_nothing(TOLD(.busy_cores = 4, .need = JT_GIB, .bound = JT_GIB, .cpus = 4, .cores = 4, .node_cpus = 4));
    assert_nothing(TOLD(.busy_cores = 4));
}

TEST(short_or_barely_measured_runs_are_not_judged)
{
    assert_nothing(told(59, (struct seen){ .to = 59, .gpus = 1, .need = JT_GIB }));
    assert_nothing(told(1000, (struct seen){ .to = 700, .gpus = 1, .need = JT_GIB }));
    assert_contains(told(1000, (struct seen){ .to = 900, .gpus = 1 }), "idle_gpu");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(low_cpu),
        cmocka_unit_test(idle_gpu),
        cmocka_unit_test(memory_overrequest_advises_from_the_upper_bound),
        cmocka_unit_test(short_or_barely_measured_runs_are_not_judged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
