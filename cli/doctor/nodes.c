/* The doctor's checks that collectors are heard, and keep time. */
#include <stdlib.h>

#include "cli/doctor/check.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/rows.h"
#include "lib/db/silent_nodes.h"

extern const char jt_sql_doctor_recent_jobs[];

#define MATCH_SLACK (30 * JT_SECOND) /* how far outside its run a job may be seen */

json_t *jt_recent_jobs(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    char *const *ingest = exam->ingest->text;
    json_t *hosts = jt_db_rows(exam->db, jt_sql_doctor_recent_jobs, JT_PARAMS(JT_LATELY), err);
    if (!hosts || json_array_size(hosts))
        return hosts;
    if (ingest[JT_SET_KAFKA_BROKERS] || ingest[JT_SET_INGEST_LISTEN] || ingest[JT_SET_SPOOL])
        jt_check_say(items, JT_CHECK_UNKNOWN,
                     "Run a job. If that is not enough, run on its node: jobtally-collector --check",
                     "no collector has reported a job in the last " JT_LATELY);
    else
        jt_check_unused(exam, items, "ingest listens to no collectors");
    return hosts;
}

int jt_check_silent_nodes(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    json_t *nodes = jt_silent_nodes(exam->db, jt_now_ms() - JT_SILENT_AFTER, err), *node;
    if (!nodes)
        return -1;
    size_t i;
    json_array_foreach (nodes, i, node) {
        jt_check_say(
            items, JT_CHECK_FAILED,
            "Start jobtally-collector there. If it runs, read its log, and run: jobtally-collector --check",
            "jobs of %s run here, but no sample has come for %s", jt_row_text(node, "cluster"),
            jt_format_duration(JT_SILENT_AFTER).text);
        jt_check_name_host(items, jt_row_text(node, "host"));
    }
    json_decref(nodes);
    /* Where no collector has ever been heard, none is listed as silent. */
    json_t *heard = json_array_size(items) ? json_array() : jt_recent_jobs(exam, items, err);
    if (!heard)
        return -1;
    json_decref(heard);
    jt_check_say(items, JT_CHECK_OK, NULL, "no node holds a job and sends nothing");
    return 0;
}

/* A record cannot be stored before it was made, so one early record proves a fast clock. A late one may have
 * waited; but then it is not as late again another time. */
static void check_node_clock(const json_t *host, int64_t late, json_t *items)
{
    const json_t *jobs = json_object_get(host, "jobs"), *newest = json_array_get(jobs, 0);
    int64_t delay = jt_row_number(newest, "delay_ms");
    bool repeated = false, ever_prompt = false;
    for (size_t i = 1; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        int64_t earlier = jt_row_number(job, "delay_ms");
        ever_prompt |= earlier <= late;
        repeated |= earlier > late && llabs(earlier - delay) <= late &&
                    jt_row_time(newest, "stored_at") - jt_row_time(job, "stored_at") > 2 * late;
    }
    if (delay < -JT_SKEW_MAX)
        jt_check_say(items, JT_CHECK_FAILED, JT_CLOCK_FIX,
                     "the clock was %s or more ahead of the database's at the last job",
                     jt_format_duration(-delay / JT_SECOND * JT_SECOND).text);
    else if (delay > late && repeated)
        jt_check_say(
            items, JT_CHECK_FAILED, JT_CLOCK_FIX,
            "records keep coming about %s late: the clock is behind the database's, unless ingest lags as much",
            jt_format_duration((delay + JT_MINUTE / 2) / JT_MINUTE * JT_MINUTE).text);
    else if (delay > late && !ever_prompt)
        jt_check_say(items, JT_CHECK_UNKNOWN, "Run another job there.",
                     "records came late, from a slow clock or after an outage");
    else
        return;
    jt_check_name_host(items, jt_row_text(host, "host"));
}

int jt_check_node_clocks(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    json_t *hosts = jt_recent_jobs(exam, items, err);
    if (!hosts)
        return -1;
    for (size_t i = 0; i < json_array_size(hosts); i++)
        check_node_clock(json_array_get(hosts, i), exam->collector->number[JT_SET_SHIP_INTERVAL] + MATCH_SLACK,
                         items);
    jt_check_say(items, JT_CHECK_OK, NULL, "records are dated as they should be; hosts heard: %zu",
                 json_array_size(hosts));
    json_decref(hosts);
    return 0;
}
