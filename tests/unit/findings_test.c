/* Each finding has a case that raises it, and near misses that do not. */
#include "tests/unit/scene.h"

#define LONG 2000 /* seconds */

static char ids[256], told[4096]; /* of the last judgement: the findings' ids, and all of them as JSON */

static const char *judge(struct scene *scene, const char *rates, size_t runs)
{
    const json_t *findings = derive(scene, rates, runs)[runs - 1].findings;
    size_t size = findings ? json_dumpb(findings, told, sizeof told - 1, JSON_REAL_PRECISION(9)) : 0, used = 0;
    assert_true(size < sizeof told);
    told[size] = ids[0] = '\0';
    for (size_t i = 0; i < json_array_size(findings); i++)
        used += (size_t)snprintf(ids + used, sizeof ids - used, "%s%s", i ? " " : "",
                                 json_string_value(json_object_get(json_array_get(findings, i), "id")));
    clear(scene);
    return ids;
}

/* A run with 4 CPUs and 16 GiB on each node. It has a second node if `other` names one. */
struct job {
    struct seen seen, other;
    int seconds, limit, suspended, stated_cpu;
    int64_t stated_memory, cpus;
    const char *state, *source, *rates, *partition, *chunks, *asked_gpu;
    int64_t memory_per;
    bool unseen, stated_oom;
    const char *setting[3];
};

static const char *found(struct job job)
{
    struct scene scene = { .setting = { job.setting[0], job.setting[1], job.setting[2] } };
    int seconds = job.seconds ? job.seconds : LONG;
    int64_t nodes = job.other.host ? 2 : 1;
    struct jt_sched_record *record =
        state_run(&scene, nodes > 1 ? "n[1-2]" : "n1", 0, seconds, job.cpus ? job.cpus : 4 * nodes);
    record->nodes = nodes;
    record->memory_per = job.memory_per ? job.memory_per : JT_MEMORY_PER_NODE;
    replace(&record->asked_chunks, job.chunks);
    replace(&record->asked_gpu, job.asked_gpu);
    record->elapsed_ms -= job.suspended * JT_SECOND;
    record->memory_bytes = 16 * JT_GIB * nodes;
    record->gpus = job.seen.gpus + job.other.gpus;
    record->time_limit_ms = unless_zero(job.limit * JT_SECOND);
    record->stated_cpu_us = unless_zero(job.stated_cpu * JT_MILLION);
    record->stated_memory_bytes = unless_zero(job.stated_memory);
    record->stated_oom = job.stated_oom;
    record->ended_at = job.seen.running ? JT_UNKNOWN : record->ended_at;
    replace(&record->state, job.seen.running ? "running" : job.state);
    replace(&record->source, job.source);
    replace(&record->partition, job.partition);
    job.seen.to = job.seen.to ? job.seen.to : seconds;
    job.other.to = job.other.to ? job.other.to : seconds;
    if (!job.unseen)
        observe(&scene, job.seen);
    if (!job.unseen && job.other.host)
        observe(&scene, job.other);
    return judge(&scene, job.rates ? job.rates : "", 1);
}
#define FINDS(expected, ...) assert_string_equal(found((struct job){ __VA_ARGS__ }), expected)
#define SEEN(...) .seen = { __VA_ARGS__ }
#define BUSY(...) .seen = { .busy_cores = 4, __VA_ARGS__ }
#define OTHER(...) .other = { .host = "n2", __VA_ARGS__ }
#define SAYS(text) assert_contains(told, text)
#define PBS .source = "pbs_log"

TEST(idle_gpu)
{
    FINDS("idle_gpu", SEEN(.gpus = 1));
    SAYS("\"critical\"");
    FINDS("idle_gpu", BUSY(.gpus = 2, .gpu_load = { 0.9, 0 }));
    SAYS("#SBATCH --gres=gpu:1");
    SAYS("\"at_stake_hours\": 1.111111"); /* half of 4 cores for 2000 s */
    FINDS("idle_gpu", BUSY(.gpus = 2, .gpu_load = { 0.9, 0 }), PBS, .chunks = "select=1:ncpus=4:ngpus=2:mem=16gb");
    SAYS("#PBS -l select=1:ncpus=4:ngpus=1:mem=16gb");
    FINDS("idle_gpu", BUSY(.gpus = 2), PBS, .chunks = "select=1:ncpus=4:ngpus=2:mpiprocs=2");
    SAYS("#PBS -l select=1:ncpus=4:mpiprocs=2");
    FINDS("idle_gpu", BUSY(.gpus = 2, .gpu_load = { 0.9, 0 }), .asked_gpu = "gpu:v100",
          .memory_per = JT_MEMORY_PER_GPU);
    SAYS("##SBATCH --gres=gpu:v100:1 --mem-per-gpu=16G\\n##SBATCH --gpus-per-node=v100:1 --mem-per-gpu=16G");
    FINDS("low_gpu", BUSY(.gpus = 1, .gpu_load = { 0.002 }));
    FINDS("", SEEN(.gpus = 1), .unseen = true);
}

TEST(idle_gpu_of_a_running_job_means_now)
{
    FINDS("idle_gpu", BUSY(.running = true, .gpus = 1, .gpu_load = { 1 }, .gpus_busy_until = LONG - 660));
    SAYS("idle for the last 11 min");
    SAYS("scancel 1");
    FINDS("", BUSY(.running = true, .gpus = 1, .gpu_load = { 1 }, .gpus_busy_until = LONG - 540));
    FINDS("idle_gpu", BUSY(.running = true, .gpus = 1, .apu = true), .partition = "apu", .seconds = 90);
    FINDS("", BUSY(.running = true, .gpus = 1, .to = 1700)); /* its samples stopped five minutes ago */
}

TEST(low_gpu_and_gpu_idle_tail)
{
    FINDS("low_gpu", SEEN(.busy_cores = 1, .gpus = 1, .gpu_load = { 0.24 }));
    FINDS("", SEEN(.busy_cores = 1, .gpus = 1, .gpu_load = { 0.26 }));
    FINDS("gpu_idle_tail", BUSY(.gpus = 1, .gpu_load = { 1 }, .gpus_busy_until = 200));
    SAYS("\"idle_seconds\": 1800");
    FINDS("", BUSY(.gpus = 1, .gpu_load = { 1 }, .gpus_busy_until = 1520));
}

TEST(cpu_job_on_apu)
{
    FINDS("cpu_job_on_apu", BUSY(.gpus = 1, .apu = true), .partition = "apu", .seconds = 1800,
          .rates = "[class cpu]\nmatch_partitions = general");
    SAYS("\"charged_hours\": 4, \"cpu_node_charged_hours\": 2");
    SAYS("#SBATCH --partition=general");
    FINDS("", BUSY(.gpus = 1, .apu = true, .gpu_load = { 0.6 }), .partition = "apu");
    FINDS("idle_gpu", BUSY(.gpus = 1, .apu = true), .partition = "apu", .rates = "[class apu]\nweight = 1");
}

TEST(idle_node_and_imbalance)
{
    FINDS("idle_node", BUSY(), OTHER());
    SAYS("did nothing: n2.");
    SAYS("##SBATCH --nodes=1");
    FINDS("idle_node", BUSY(), OTHER(), PBS, .chunks = "select=4:ncpus=2:mpiprocs=2");
    SAYS("#PBS -l select=2:ncpus=2:mpiprocs=2");
    FINDS("idle_node", BUSY(.gpus = 1, .gpu_load = { 1 }), OTHER(.gpus = 1));
    FINDS("", BUSY(.gpus = 1, .gpu_load = { 1 }), OTHER(.gpus = 1, .gpu_load = { 1 }));
    FINDS("", BUSY(), OTHER(.to = 100));
    FINDS("", BUSY(), OTHER(), .partition = "apu"); /* its GPU may have done the work */
    FINDS("imbalance", BUSY(), OTHER(.busy_cores = 1.5));
    FINDS("", BUSY(), OTHER(.busy_cores = 1.7));
    FINDS("imbalance", BUSY(.gpus = 2, .gpu_load = { 0.9, 0.1 }));
}

TEST(serial_job_and_low_cpu)
{
    FINDS("serial_job", SEEN(.busy_cores = 1));
    SAYS("#SBATCH --ntasks=1 --ntasks-per-node=1 --cpus-per-task=1\"");
    FINDS("serial_job", SEEN(.busy_cores = 1), .memory_per = JT_MEMORY_PER_CPU);
    SAYS("#SBATCH --ntasks=1 --ntasks-per-node=1 --cpus-per-task=1 --mem-per-cpu=16G");
    FINDS("low_cpu", BUSY(.busy_until = 500),
          .setting = { "stalled", "enabled", "no" }); /* also one core, on average */
    FINDS("low_cpu", SEEN(.busy_cores = 2.5), PBS, .chunks = "select=1:ncpus=4:mem=16gb");
    SAYS("#PBS -l select=1:ncpus=3:mem=16gb");
    FINDS("", SEEN(.busy_cores = 2.7));
    FINDS("", SEEN(.busy_cores = 2, .cpus = 4, .cores = 2));
    FINDS("", SEEN(.busy_cores = 1, .gpus = 1, .gpu_load = { 0.9 }));
}

TEST(advice_on_fewer_cpus_leaves_a_job_that_can_run)
{
    FINDS("low_cpu", SEEN(.busy_cores = 2), .limit = LONG + 100); /* at worst twice as long, and half more */
    SAYS("--cpus-per-task=2 --time=02:00:00");
    FINDS("low_cpu", SEEN(.busy_cores = 2), .limit = 2 * LONG);
    SAYS("--cpus-per-task=2\"");
    FINDS("serial_job", SEEN(.busy_cores = 1), .limit = LONG + 100);
    SAYS("--cpus-per-task=1\"");
    FINDS("low_cpu", SEEN(.busy_cores = 2), OTHER(.busy_cores = 2));
    SAYS("--nodes=2 --ntasks=4 --ntasks-per-node=2 --cpus-per-task=1");
}

TEST(low_cpu_from_the_scheduler_allows_for_what_it_hides)
{
    FINDS("low_cpu", .unseen = true, .stated_cpu = LONG);
    FINDS("", .unseen = true, .stated_cpu = 2 * LONG); /* perhaps one thread per core */
    FINDS("low_cpu", .unseen = true, .stated_cpu = 2 * LONG, .rates = "[class default]\nthreads_per_core = 1");
    FINDS("", .unseen = true, .stated_cpu = LONG, .state = "cancelled");
    FINDS("", .unseen = true, .stated_cpu = LONG, OTHER());
}

TEST(oversubscribed_and_throttled)
{
    FINDS("oversubscribed", BUSY(.more = { { JT_THREADS_READY, .level = 6 } }));
    FINDS("", BUSY(.more = { { JT_THREADS_READY, .level = 5 } }));
    FINDS("oversubscribed", SEEN(.busy_cores = 1, .more = { { JT_THREADS_READY, .level = 4 } }));
    SAYS("--cpu-bind=none");
    FINDS("throttled", BUSY(.more = { { JT_CPU_THROTTLED, 0.3e6 }, { JT_THREADS_READY, .level = 8 } }));
    FINDS("", BUSY(.more = { { JT_CPU_THROTTLED, 0.2e6 } }));
    FINDS("throttled", BUSY(.gpus = 1, .gpu_load = { 1 }, .more = { { JT_GPU_THROTTLED, 0.3e6 } }));
}

TEST(memory_overrequest_advises_from_the_upper_bound)
{
    FINDS("memory_overrequest", BUSY(.need = JT_GIB, .bound = 5 * JT_GIB));
    SAYS("#SBATCH --mem=7G");
    FINDS("memory_overrequest", BUSY(.need = JT_GIB, .cache = 15 * JT_GIB, .bound = 16 * JT_GIB));
    SAYS("cannot be ruled out");
    FINDS("", BUSY(.need = JT_GIB, .bound = 12 * JT_GIB)); /* a spike between samples */
    FINDS("", BUSY(.need = JT_GIB, .bound = JT_GIB, .more = { { JT_MEMORY_SWAP, .level = 8 * JT_GIB } }));
    FINDS("", BUSY(.need = JT_GIB, .bound = JT_GIB, .cpus = 4, .cores = 4, .node_cpus = 4));
    FINDS("", BUSY(.need = JT_GIB, .bound = JT_GIB), .state = "failed");
    FINDS("memory_overrequest", .unseen = true, .stated_memory = 216 * JT_KIB);
    SAYS("a spike cannot be ruled out");
    SAYS("--mem=1G");
    FINDS("", .unseen = true, .stated_memory = 5 * JT_GIB);
    FINDS("", .unseen = true, .stated_memory = JT_GIB, .cpus = 64); /* perhaps a whole node */
}

TEST(memory_near_limit_and_growth)
{
    FINDS("memory_near_limit", BUSY(.need = 15 * JT_GIB));
    SAYS("--mem=19G");
    FINDS("", BUSY(.need = 14 * JT_GIB));
    FINDS("", BUSY(.need = JT_GIB, .apu = true, .gpus = 1, .gpu_load = { 1 },
                   .more = { { JT_GPU_MEMORY, .level = 15 * JT_GIB } }));
    FINDS("memory_growth", BUSY(.more = { { JT_MEMORY_NEED, 7.5 * JT_MIB } }));
    FINDS("", BUSY(.more = { { JT_MEMORY_NEED, 7.5 * JT_MIB, .until = 1400 } }));
}

TEST(out_of_memory)
{
    FINDS("out_of_memory", .unseen = true, .state = "out_of_memory", .seconds = 1);
    SAYS("#SBATCH --mem=32G");
    FINDS("out_of_memory", .unseen = true, .stated_oom = true, .stated_memory = JT_MIB);
    SAYS("still ended as completed");
    FINDS("out_of_memory",
          BUSY(.need = 16 * JT_GIB, .steps = "batch,0",
               .more = { { JT_OOM_KILLS, .level = 1 }, { JT_STEP_OOM_KILLS, .level = 1, .device = 1 } }));
    SAYS("in step 0");
    FINDS("out_of_memory", BUSY(.need = JT_GIB, .bound = JT_GIB, .more = { { JT_OOM_KILLS, .level = 1 } }));
    SAYS("a step's own limit");
    FINDS("", BUSY(.more = { { JT_OOM_KILLS } }), .state = "failed");
}

TEST(timeout_and_time_overrequest)
{
    FINDS("timeout", .unseen = true, .state = "timeout", .seconds = 1800, .limit = 1800, PBS);
    SAYS("#PBS -l walltime=01:00:00");
    FINDS("", .unseen = true, .seconds = 1800, .limit = 1800);
    FINDS("time_overrequest", .unseen = true, .limit = 10100);
    SAYS("#SBATCH --time=00:50:00");
    FINDS("", .unseen = true, .limit = 9900);
    FINDS("", .unseen = true, .limit = 86400, .state = "cancelled");

    struct scene scene = { 0 }; /* the run after a requeue may only have finished the work */
    replace(&state_run(&scene, "n1", 0, 80000, 1)->state, "requeued");
    state_run(&scene, "n1", 80010, 80200, 1)->time_limit_ms = JT_DAY;
    assert_string_equal(judge(&scene, "", 2), "");
}

TEST(io_bound_and_metadata_heavy)
{
    FINDS("io_bound", SEEN(.busy_cores = 2, .more = { { JT_IO_PRESSURE, 0.35e6 } }));
    FINDS("low_cpu", SEEN(.busy_cores = 2, .more = { { JT_IO_PRESSURE, 0.25e6 } }));
    FINDS("io_bound",
          SEEN(.busy_cores = 1, .more = { { JT_THREADS_BLOCKED, .level = 3 }, { JT_THREADS_READY, .level = 1 } }));
    FINDS("", BUSY(.more = { { JT_IO_PRESSURE, 0.9e6 } }));
    FINDS("metadata_heavy",
          SEEN(.busy_cores = 2,
               .more = { { JT_NODE_FS_METADATA, 1100 }, { JT_NODE_SHARED }, { JT_IO_PRESSURE, 0.5e6 } }));
    FINDS("", BUSY(.more = { { JT_NODE_FS_METADATA, 900 }, { JT_NODE_SHARED } }));
    FINDS("", BUSY(.more = { { JT_NODE_FS_METADATA, 9000 }, { JT_NODE_SHARED, 1e6, .until = 100 } }));
    FINDS("", BUSY(.more = { { JT_NODE_FS_METADATA, 9000 } })); /* nobody said that it was alone */
}

TEST(stalled)
{
    FINDS("stalled", BUSY(.busy_until = 500), .state = "timeout", .limit = LONG);
    SAYS("\"stalled_seconds\": 1500");
    FINDS("", BUSY(.busy_until = 1420));
    FINDS("", BUSY(.busy_until = 500), .suspended = 1500);
    FINDS("", BUSY(.busy_until = 500, .gpus = 1, .gpu_load = { 1 }));
    FINDS("low_cpu", BUSY(.busy_until = 500, .more = { { JT_IO_WRITE, 1e6 } }));
}

/* A collector counts threads each second for half a minute, and then perhaps only once a minute. */
static const char *judge_threads(bool blocked_at_first, bool blocked_later, int last_count)
{
    struct scene scene = { 0 };
    state_run(&scene, "n1", 0, 3600, 4);
    OBSERVE(&scene, .to = 3600, .busy_cores = 2);
    struct jt_subject subject = { .token = scene.tokens };
    struct jt_series series = { 0 };
    jt_subject_set(&subject, "lab", "1", "n1");
    for (int second = 0; second <= last_count; second++) {
        if (second > 30 && second % 60)
            continue;
        bool blocked = second <= 30 ? blocked_at_first : blocked_later;
        jt_series_add(&series, JT_THREADS_BLOCKED, 0, at_second(second), blocked ? 4 : 0);
        jt_series_add(&series, JT_THREADS_READY, 0, at_second(second), blocked ? 0 : 2);
    }
    jt_chunk_write(&scene.records, &subject, &series);
    jt_series_free(&series);
    return judge(&scene, "", 1);
}

TEST(threads_are_judged_by_the_whole_run_and_not_by_its_start)
{
    assert_string_equal(judge_threads(true, false, 3600), "low_cpu");
    assert_string_equal(judge_threads(false, true, 3600), "io_bound");
    assert_string_equal(judge_threads(true, true, 30), "low_cpu");
}

TEST(an_idle_cpu_node_is_named_beside_a_working_apu_node)
{
    FINDS("idle_node", BUSY(), OTHER(), .rates = "[class apu]\nmatch_hosts = n1");
    /* The APU's GPU, which nobody measured, may have worked. */
    FINDS("", BUSY(), OTHER(), .rates = "[class apu]\nmatch_hosts = n2");
}

TEST(a_site_changes_thresholds)
{
    FINDS("low_cpu", SEEN(.busy_cores = 2.7), .setting = { "low_cpu", "below", "70%" });
    FINDS("", SEEN(.busy_cores = 2.5), .setting = { "low_cpu", "below", "0.6" });
    FINDS("", SEEN(.busy_cores = 2.7), .setting = { "low_gpu", "below", "70%" });
    FINDS("", BUSY(.running = true, .gpus = 1, .gpu_load = { 1 }, .gpus_busy_until = LONG - 660),
          .setting = { "idle_gpu", "enabled", "no" });
}

static int64_t version_with(const char *id, const char *key, const char *value)
{
    const char *line[] = { id, key, value };
    struct jt_policy policy;
    jt_policy_init(&policy, NULL, JT_MINUTE, &(struct jt_strings){ (char **)line, id ? 3 : 0 });
    return policy.findings_version;
}

TEST(only_what_changes_a_result_changes_the_version)
{
    int64_t usual = version_with(NULL, NULL, NULL);
    assert_int_equal(version_with("low_cpu", "link", "https://example.org/cores"), usual);
    assert_int_equal(version_with("low_cpu", "below", "65%"), usual);
    assert_int_equal(version_with("idle_gpu", "below", "0.1 %"), usual);
    assert_int_equal(version_with("low_cpu", "enabled", "yes"), usual);
    assert_int_not_equal(version_with("low_cpu", "enabled", "no"), usual);
    assert_int_not_equal(version_with("low_cpu", "below", "64%"), usual);
    assert_int_not_equal(version_with("low_cpu", "below", "64%"), version_with("low_gpu", "below", "64%"));
}

TEST(short_or_barely_measured_runs_are_not_judged)
{
    FINDS("", SEEN(.gpus = 1, .need = JT_GIB), .seconds = 59, .limit = 86400);
    FINDS("", SEEN(.to = 1400, .gpus = 1, .need = JT_GIB));
    FINDS("idle_gpu", SEEN(.to = 1800, .gpus = 1));
}

TEST(the_most_at_stake_comes_first)
{
    FINDS("serial_job memory_overrequest time_overrequest", SEEN(.busy_cores = 1, .need = JT_GIB, .bound = JT_GIB),
          .limit = 86400);
    FINDS("timeout serial_job", SEEN(.busy_cores = 1), .state = "timeout");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idle_gpu),
        cmocka_unit_test(idle_gpu_of_a_running_job_means_now),
        cmocka_unit_test(low_gpu_and_gpu_idle_tail),
        cmocka_unit_test(cpu_job_on_apu),
        cmocka_unit_test(idle_node_and_imbalance),
        cmocka_unit_test(serial_job_and_low_cpu),
        cmocka_unit_test(advice_on_fewer_cpus_leaves_a_job_that_can_run),
        cmocka_unit_test(low_cpu_from_the_scheduler_allows_for_what_it_hides),
        cmocka_unit_test(oversubscribed_and_throttled),
        cmocka_unit_test(memory_overrequest_advises_from_the_upper_bound),
        cmocka_unit_test(memory_near_limit_and_growth),
        cmocka_unit_test(out_of_memory),
        cmocka_unit_test(timeout_and_time_overrequest),
        cmocka_unit_test(io_bound_and_metadata_heavy),
        cmocka_unit_test(stalled),
        cmocka_unit_test(threads_are_judged_by_the_whole_run_and_not_by_its_start),
        cmocka_unit_test(an_idle_cpu_node_is_named_beside_a_working_apu_node),
        cmocka_unit_test(a_site_changes_thresholds),
        cmocka_unit_test(only_what_changes_a_result_changes_the_version),
        cmocka_unit_test(short_or_barely_measured_runs_are_not_judged),
        cmocka_unit_test(the_most_at_stake_comes_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
