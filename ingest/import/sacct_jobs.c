#include "ingest/import/sacct_jobs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/series.h"
#include "common/units.h"
#include "ingest/import/sacct_layout.h"

static int64_t cpu_us(const char *const fields[])
{
    int64_t user = jt_sacct_duration(fields[JT_SACCT_USER_CPU]);
    int64_t parts = jt_known(user) ? jt_add(user, jt_sacct_duration(fields[JT_SACCT_SYSTEM_CPU])) : JT_UNKNOWN;
    return jt_scale(jt_or(jt_sacct_duration(fields[JT_SACCT_TOTAL_CPU]), parts), 1000, 1);
}

static int64_t step_memory(const char *const fields[])
{
    struct jt_strings entries = { 0 };
    int64_t bytes = JT_UNKNOWN;
    jt_strings_split(&entries, fields[JT_SACCT_USAGE], ",");
    for (size_t i = 0; i < entries.count; i++)
        if (jt_text_after(entries.items[i], "mem="))
            bytes = jt_parse_size(entries.items[i] + strlen("mem="), 1);
    jt_strings_free(&entries);
    if (bytes <= 0 && fields[JT_SACCT_MAX_RSS]) {
        int64_t tasks = fields[JT_SACCT_TASKS] ? jt_parse_size(fields[JT_SACCT_TASKS], 1) : JT_UNKNOWN;
        bytes = jt_scale(jt_parse_size(fields[JT_SACCT_MAX_RSS], 1), jt_max(tasks, 1), 1);
    }
    return bytes > 0 && bytes <= JT_VALUE_MAX ? bytes : JT_UNKNOWN;
}

/* The job row has the sum over the steps that have ended, or 0 if sacct was told to leave steps out. */
static int64_t used_cpu_us(const struct jt_sacct_job *job)
{
    const struct jt_statement *s = &job->statement;
    return !jt_known(s->ended_at) ? JT_UNKNOWN : s->stated_cpu_us > 0 ? s->stated_cpu_us : job->steps_cpu_us;
}

static void drop(struct jt_sacct_jobs *jobs, size_t index)
{
    struct jt_sacct_job *job = &jobs->held[index];
    jt_fields_free(jt_statement_fields, &job->statement);
    free(job->id);
    free(job->evidence);
    memmove(job, job + 1, (--jobs->count - index) * sizeof *job);
}

static int pass_oldest(struct jt_sacct_jobs *jobs, struct jt_error *err)
{
    struct jt_sacct_job *job = &jobs->held[0];
    int result = 0;
    job->statement.stated_cpu_us = used_cpu_us(job);
    if (job->ran)
        result = jt_reading_run(jobs->reading, &job->statement, job->line, job->evidence, err);
    else
        jt_reading_never_ran(jobs->reading);
    drop(jobs, 0);
    return result;
}

/* sacct prints nothing between a job and its first step, so what stands there was part of the job's own text. */
static int set_aside_after(struct jt_sacct_jobs *jobs, size_t owner, struct jt_error *err)
{
    int result = 0;
    while (result == 0 && jobs->count > owner + 1) {
        const struct jt_sacct_job *job = &jobs->held[owner + 1];
        struct jt_error problem;
        jt_fail(&problem, EINVAL,
                "the row stands between job %.40s and its steps: it may be part of that job's name or comment",
                jobs->held[owner].id);
        jt_sacct_advise(&problem);
        result = jt_reading_set_aside(jobs->reading, job->line, job->evidence, &problem, err);
        drop(jobs, owner + 1);
    }
    return result;
}

static int add_step(struct jt_sacct_jobs *jobs, const char *const fields[], const char *id, struct jt_error *err)
{
    size_t length = strcspn(id, "."), after = jobs->count;
    while (after && (strncmp(jobs->held[after - 1].id, id, length) != 0 || jobs->held[after - 1].id[length]))
        after--;
    if (!after)
        return 0;
    struct jt_sacct_job *job = &jobs->held[after - 1];
    job->steps_cpu_us = jt_add(job->steps_cpu_us, cpu_us(fields));
    job->statement.stated_memory_bytes = jt_max(job->statement.stated_memory_bytes, step_memory(fields));
    for (size_t i = after - 1; i < jobs->count; i++)
        if (jobs->held[i].steps) { /* the rows were sorted, or this is not the first step */
            job->steps++;
            return 0;
        }
    job->steps++;
    return set_aside_after(jobs, after - 1, err);
}

/* A spreadsheet saves step 123.0 as 123. Unlike its job, a step names no user and no partition. */
static bool is_step(const struct jt_sacct_jobs *jobs, const char *const fields[], const char *id)
{
    static const enum jt_sacct_field of_jobs[] = { JT_SACCT_USER, JT_SACCT_UID, JT_SACCT_PARTITION };
    const struct jt_sacct_job *last = jobs->count ? &jobs->held[jobs->count - 1] : NULL;
    if (strchr(id, '.'))
        return true;
    for (size_t i = 0; i < JT_COUNT(of_jobs); i++)
        if (fields[of_jobs[i]] && *fields[of_jobs[i]])
            return false;
    return last && strcmp(last->id, id) == 0 && (last->statement.user || last->statement.partition);
}

static void warn_of_missing_raw_id(struct jt_sacct_jobs *jobs, const struct jt_statement *s)
{
    if (jobs->warned || !s->raw_id || !strpbrk(s->raw_id, "_+"))
        return;
    jobs->warned = true;
    jt_log("%s has no JobIDRaw column: jobs such as %s will count twice if another source gives their raw ids",
           jt_input_name(jobs->reading->input), s->job_id);
}

int jt_sacct_jobs_add(struct jt_sacct_jobs *jobs, const char *const fields[JT_SACCT_ANY_COUNT], int64_t line,
                      const char *evidence, struct jt_error *err)
{
    const char *id = fields[fields[JT_SACCT_RAW_ID] ? JT_SACCT_RAW_ID : JT_SACCT_JOB_ID];
    struct jt_error problem;
    if (is_step(jobs, fields, id))
        return add_step(jobs, fields, id, err);
    if (jobs->count == JT_SACCT_JOBS_HELD && pass_oldest(jobs, err) < 0)
        return -1;
    struct jt_sacct_job *job = &jobs->held[jobs->count++];
    *job = (struct jt_sacct_job){
        .id = jt_strdup(id), .evidence = jt_strdup(evidence), .line = line, .steps_cpu_us = JT_UNKNOWN
    };
    jt_fields_init(jt_statement_fields, &job->statement);
    int runs = jt_sacct_row_convert(&job->statement, fields, jobs->reading->zone, &problem);
    if (runs < 0) {
        drop(jobs, jobs->count - 1);
        jt_sacct_advise(&problem);
        return jt_reading_set_aside(jobs->reading, line, evidence, &problem, err);
    }
    job->ran = runs;
    job->statement.stated_cpu_us = cpu_us(fields);
    warn_of_missing_raw_id(jobs, &job->statement);
    return 0;
}

int jt_sacct_jobs_flush(struct jt_sacct_jobs *jobs, struct jt_error *err)
{
    while (jobs->count)
        if (pass_oldest(jobs, err) < 0)
            return -1;
    return 0;
}

void jt_sacct_jobs_extend_name(struct jt_sacct_jobs *jobs, const char *text)
{
    enum { LONGEST = 1024 }; /* that Slurm accepts */
    struct jt_sacct_job *job = jobs->count ? &jobs->held[jobs->count - 1] : NULL;
    char *name = job && !job->steps ? job->statement.name : NULL;
    if (!name || strlen(name) + strlen(text) >= LONGEST)
        return;
    job->statement.name = jt_format("%s\n%s", name, text);
    free(name);
}

void jt_sacct_jobs_free(struct jt_sacct_jobs *jobs)
{
    while (jobs->count)
        drop(jobs, jobs->count - 1);
}
