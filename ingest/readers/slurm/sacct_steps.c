#include "ingest/readers/slurm/sacct_steps.h"

#include <string.h>

#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "record/series.h"

static int64_t cpu_us(const char *const fields[])
{
    int64_t user = jt_sacct_duration(fields[JT_SACCT_USER_CPU]);
    int64_t parts = jt_known(user) ? jt_add(user, jt_sacct_duration(fields[JT_SACCT_SYSTEM_CPU])) : JT_UNKNOWN;
    return jt_scale(jt_or(jt_sacct_duration(fields[JT_SACCT_TOTAL_CPU]), parts), 1000, 1);
}

static int64_t step_memory(const char *const fields[])
{
    const char *usage = fields[JT_SACCT_USAGE] ? fields[JT_SACCT_USAGE] : "", *entry = usage;
    int64_t bytes = JT_UNKNOWN;
    while ((entry = strstr(entry, "mem=")) && entry > usage && entry[-1] != ',') /* not vmem or gres/gpumem */
        entry++;
    if (entry) {
        char *size = g_strndup(entry + strlen("mem="), strcspn(entry, ",") - strlen("mem="));
        bytes = jt_parse_size(size, 1);
        g_free(size);
    }
    if (bytes <= 0 && fields[JT_SACCT_MAX_RSS]) {
        int64_t tasks = fields[JT_SACCT_TASKS] ? jt_parse_size(fields[JT_SACCT_TASKS], 1) : JT_UNKNOWN;
        bytes = jt_scale(jt_parse_size(fields[JT_SACCT_MAX_RSS], 1), jt_max(tasks, 1), 1);
    }
    return bytes > 0 && bytes <= JT_VALUE_MAX ? bytes : JT_UNKNOWN;
}

struct jt_sacct_steps jt_sacct_steps_start(const char *const job[JT_SACCT_ANY_COUNT])
{
    return (struct jt_sacct_steps){ .job_cpu_us = cpu_us(job), .cpu_us = JT_UNKNOWN };
}

bool jt_sacct_step_is_of(const char *step_id, const char *job_id)
{
    const char *rest = jt_text_after(step_id, job_id);
    return rest && (!*rest || *rest == '.');
}

void jt_sacct_steps_add(struct jt_sacct_steps *steps, struct jt_sched_record *run,
                        const char *const step[JT_SACCT_ANY_COUNT])
{
    steps->count++;
    if (!jt_known(run->ended_at))
        return;
    steps->cpu_us = jt_add(steps->cpu_us, cpu_us(step));
    run->stated_memory_bytes = jt_max(run->stated_memory_bytes, step_memory(step));
    run->stated_oom |= jt_text_equal(step[JT_SACCT_STATE], "OUT_OF_MEMORY");
}

/* The job row has the sum over the steps that have ended, or 0 if sacct was told to leave steps out. */
void jt_sacct_steps_finish(const struct jt_sacct_steps *steps, struct jt_sched_record *run)
{
    if (jt_known(run->ended_at))
        run->stated_cpu_us = steps->job_cpu_us > 0 ? steps->job_cpu_us : steps->cpu_us;
}
