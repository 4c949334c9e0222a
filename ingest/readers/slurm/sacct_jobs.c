#include "ingest/readers/slurm/sacct_jobs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/readers/slurm/sacct_layout.h"
#include "lib/base/memory.h"

static void drop(struct jt_sacct_jobs *jobs, size_t index, size_t count)
{
    for (struct jt_sacct_job *job = &jobs->held[index]; job < &jobs->held[index + count]; job++) {
        jt_fields_free(jt_sched_record_fields, &job->statement);
        free(job->id);
        free(job->evidence);
    }
    jobs->count -= count;
    memmove(&jobs->held[index], &jobs->held[index + count], (jobs->count - index) * sizeof *jobs->held);
}

static int pass_oldest(struct jt_sacct_jobs *jobs, size_t count, struct jt_error *err)
{
    int result = 0;
    for (struct jt_sacct_job *job = jobs->held; result == 0 && job < &jobs->held[count]; job++) {
        jt_sacct_steps_finish(&job->steps, &job->statement);
        if (job->ran)
            result = jt_reading_run(jobs->reading, &job->statement, job->line, job->evidence, err);
        else
            jt_reading_never_ran(jobs->reading);
    }
    drop(jobs, 0, count);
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
        drop(jobs, owner + 1, 1);
    }
    return result;
}

static int add_step(struct jt_sacct_jobs *jobs, const char *const fields[], const char *id, struct jt_error *err)
{
    size_t after = jobs->count;
    while (after && !jt_sacct_step_is_of(id, jobs->held[after - 1].id))
        after--;
    if (!after)
        return 0;
    struct jt_sacct_job *job = &jobs->held[after - 1];
    bool first = true; /* and the rows were not sorted */
    for (size_t i = after - 1; i < jobs->count; i++)
        first &= !jobs->held[i].steps.count;
    jt_sacct_steps_add(&job->steps, &job->statement, fields);
    return first ? set_aside_after(jobs, after - 1, err) : 0;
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

/* Every other source knows such a job by a number that cannot be worked out from its name. */
static int check_raw_id(const struct jt_sched_record *s, const char *const fields[], struct jt_error *err)
{
    if (fields[JT_SACCT_RAW_ID] || !s->raw_id || !strpbrk(s->raw_id, "_+"))
        return 0;
    return jt_fail(err, EINVAL, "job %.40s needs the column JobIDRaw, or it could count twice with another source",
                   s->job_id);
}

int jt_sacct_jobs_add(struct jt_sacct_jobs *jobs, const char *const fields[JT_SACCT_ANY_COUNT], int64_t line,
                      const char *evidence, struct jt_error *err)
{
    const char *id = fields[fields[JT_SACCT_RAW_ID] ? JT_SACCT_RAW_ID : JT_SACCT_JOB_ID];
    struct jt_error problem;
    if (is_step(jobs, fields, id))
        return add_step(jobs, fields, id, err);
    if (jobs->count == JT_SACCT_JOBS_HELD && pass_oldest(jobs, JT_SACCT_JOBS_HELD / 2, err) < 0)
        return -1;
    struct jt_sacct_job *job = &jobs->held[jobs->count++];
    *job = (struct jt_sacct_job){
        .id = jt_strdup(id), .evidence = jt_strdup(evidence), .line = line, .steps = jt_sacct_steps_start(fields)
    };
    jt_fields_init(jt_sched_record_fields, &job->statement);
    int runs = jt_sacct_row_convert(&job->statement, fields, jobs->reading->zone, &problem);
    if (runs < 0 || (runs && check_raw_id(&job->statement, fields, &problem) < 0)) {
        drop(jobs, jobs->count - 1, 1);
        jt_sacct_advise(&problem);
        return jt_reading_refuse(jobs->reading, line, evidence, &problem, err);
    }
    job->ran = runs;
    return 0;
}

int jt_sacct_jobs_flush(struct jt_sacct_jobs *jobs, struct jt_error *err)
{
    return pass_oldest(jobs, jobs->count, err);
}

void jt_sacct_jobs_extend_name(struct jt_sacct_jobs *jobs, const char *text)
{
    enum { LONGEST = 1024 }; /* that Slurm accepts */
    struct jt_sacct_job *job = jobs->count ? &jobs->held[jobs->count - 1] : NULL;
    char *name = job && !job->steps.count ? job->statement.name : NULL;
    if (!name || strlen(name) + strlen(text) >= LONGEST)
        return;
    job->statement.name = jt_format("%s\n%s", name, text);
    free(name);
}

void jt_sacct_jobs_free(struct jt_sacct_jobs *jobs)
{
    drop(jobs, 0, jobs->count);
}
