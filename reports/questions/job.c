/* One job, with its nodes and runs. */
#include <errno.h>

#include "lib/base/cleanup.h"
#include "lib/base/number.h"
#include "reports/documents/job_page/report.h"
#include "reports/questions/job_source.h"
#include "reports/questions/table.h"

static int check_id(const json_t *parameters, struct jt_error *err)
{
    struct jt_job_id id;
    return jt_job_id_parse(jt_text_at(parameters, "id"), &id, err);
}

/* The zone is read only when it is needed, because portals ask for jobs more than for anything else. */
static int read_moment(const struct jt_query *q, int64_t *at, struct jt_error *err)
{
    const char *typed = jt_text_at(q->parameters, "at");
    *at = JT_UNKNOWN;
    if (!typed)
        return 0;
    g_autoptr(GTimeZone) zone = q->source->zone(q, err);
    if (zone)
        *at = jt_moment_parse(typed, zone, err);
    return jt_known(*at) ? 0 : -1;
}

/* The first job in the list of the user's jobs, or the first that had started by `at`. */
static json_t *answer_last(const struct jt_query *q, int64_t at, struct jt_error *err)
{
    struct jt_filter filter = { .user = jt_text_at(q->parameters, "user"),
                                .cluster = jt_text_at(q->parameters, "cluster") };
    if (!filter.user && q->viewer->is_person)
        filter.user = q->viewer->name;
    if (!filter.user) {
        jt_fail(err, EINVAL, "this token is not a user's, so it has no last job");
        jt_hint(err, "Say whose, with --user.");
        return NULL;
    }
    const struct jt_job_place just_later = { JT_UNKNOWN, at + 1, "", "", "" };
    const struct jt_job_search search = { q->viewer, &filter, .after = jt_known(at) ? &just_later : NULL,
                                          .limit = 1 };
    g_autoptr(GArray) places = q->source->search(q, &search, err);
    if (!places)
        return NULL;
    if (!places->len) {
        jt_fail(err, ENOENT, "%.60s has no job%s", filter.user, jt_known(at) ? " that had started by then" : "");
        jt_hint(err, "A job shows up within a minute of its start. List the known ones with: jobtally jobs");
        return NULL;
    }
    const struct jt_job_place *last = &g_array_index(places, struct jt_job_place, 0);
    json_t *key = json_pack("{ss+ ss ss so}", "id", "raw:", last->raw_id, "cluster", last->cluster, "user",
                            filter.user, "at", jt_json_time(last->listed_at));
    return jt_ask_again(jt_job_question.answer, *q, key, err);
}

static json_t *answer_job(const struct jt_query *q, struct jt_error *err)
{
    const char *typed = jt_text_at(q->parameters, "id");
    struct jt_job_id id;
    int64_t at;
    if (read_moment(q, &at, err) < 0 || jt_job_id_parse(typed, &id, err) < 0)
        return NULL;
    if (jt_text_equal(typed, JT_LAST_JOB))
        return answer_last(q, at, err);
    jt_auto(jt_runs) runs = { 0 };
    if (q->source->find(q, &id, &runs, err) < 0)
        return NULL;
    return jt_job_choose(&runs, &id, at, &q->settings->findings, q->lazy, err);
}

const struct jt_question jt_job_question = {
    .syntax = {
        .name = "jobtally job",
        .arguments = "ID",
        .summary = "Show one job's report.\n"
                   "ID is 123, 123_4 or 123+1, or last for your latest job.\n"
                   "An array's id means the whole array, and raw:123 one task.",
        .examples = "  jobtally job 4711\n  jobtally job last\n"
                    "  jobtally job 4711_2 --cluster viper -o report.html\n",
        .options = { jt_job_options },
    },
    .argument = { "id" },
    .paths = { "/jobs/{id}", "/jobs/{cluster}/{id}" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Job",
    .web = { "/jobs/{cluster}/{id}" },
    .answer = answer_job,
    .check = check_id,
    .is_bare = true,
    .is_quick = true,
    .reads_runs = true,
    .page_with_samples = jt_job_page,
    .text = jt_job_text,
};
