/* Drives collector/device/devices.h as a collector would, from lines on the standard input, and answers each with a
 * line of JSON. Arguments are settings, as key=value. Jobs are numbered from 0.
 *
 *   time MS             from now on the clock is simulated, and shows this
 *   open JOB            it carries on from the job's last totals, if it has any
 *   assign JOB [GPUS]
 *   slurm JOB SLURM_CONF [GPUS]
 *   note JOB [PID...]   makes a sample, and answers with the facts and the last point of each column
 *   close JOB
 *   restart             closes everything, and opens the devices anew
 *   poll, describe */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collector/device/devices.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

enum { JOBS = 16 };

static struct jt_settings settings;
static struct jt_devices *devices;
static int64_t simulated = JT_UNKNOWN;
static struct job {
    struct jt_job_devices *devices;
    struct jt_recorder recorder;
} jobs[JOBS];

static int64_t now(void)
{
    return jt_or(simulated, jt_monotonic_ms());
}

static json_t *note(struct job *job, const struct jt_strings *words)
{
    struct jt_pids pids = { 0 };
    const struct jt_series *samples = &job->recorder.samples;
    for (size_t i = 2; i < words->count; i++)
        jt_pids_add(&pids, (pid_t)jt_parse_count(words->items[i]));
    jt_pids_sort_unique(&pids);
    jt_job_devices_note(job->devices, &pids, &job->recorder, now());
    free(pids.items);
    jt_recorder_sample(&job->recorder);
    json_t *columns = json_array();
    for (const struct jt_column *c = samples->columns; c && c < samples->columns + samples->count; c++)
        json_array_append_new(columns, json_pack("[iiI]", c->metric, c->device, c->points[c->count - 1].value));
    return json_pack("{soso}", "facts", jt_fields_to_json(jt_event_fields, &job->recorder.facts, json_object()),
                     "columns", columns);
}

static void close_all(void)
{
    for (int i = 0; i < JOBS; i++) {
        if (jobs[i].devices)
            jt_job_devices_close(jobs[i].devices, now());
        jobs[i].devices = NULL;
    }
    jt_devices_close(devices);
}

static json_t *obey(const struct jt_strings *words)
{
    const char *verb = words->items[0];
    int64_t number = words->count > 1 ? jt_or(jt_parse_count(words->items[1]), 0) : 0;
    struct job *job = &jobs[number % JOBS];
    if (strcmp(verb, "note") == 0)
        return note(job, words);
    if (strcmp(verb, "poll") == 0) {
        int64_t next = jt_devices_poll(devices, now());
        return jt_known(next) ? json_integer(next) : json_null();
    }
    if (strcmp(verb, "describe") == 0) {
        struct jt_buffer text = { 0 };
        jt_devices_describe(devices, &text);
        json_t *answer = json_string(text.data);
        jt_buffer_free(&text);
        return answer;
    }
    if (strcmp(verb, "time") == 0) {
        simulated = number;
    } else if (strcmp(verb, "open") == 0) {
        job->devices = jt_job_devices_open(devices, &job->recorder.samples, now());
    } else if (strcmp(verb, "assign") == 0) {
        const char *names = words->count > 2 ? words->items[2] : "";
        jt_job_gpus_assign(jt_job_devices_gpus(job->devices), names, &job->recorder, now());
    } else if (strcmp(verb, "slurm") == 0 && words->count > 2) {
        const char *names = words->count > 3 ? words->items[3] : "";
        jt_job_gpus_assign_by_slurm(jt_job_devices_gpus(job->devices), names, words->items[2], &job->recorder,
                                    now());
    } else if (strcmp(verb, "close") == 0) {
        jt_job_devices_close(job->devices, now());
        job->devices = NULL;
    } else if (strcmp(verb, "restart") == 0) {
        close_all();
        devices = jt_devices_open(&settings);
    } else {
        abort();
    }
    return json_null();
}

int main(int argc, char **argv)
{
    struct jt_error err;
    for (int s = 0; s < JT_SETTING_COUNT; s++) {
        const char *value = "", *rest;
        for (int i = 1; i < argc; i++)
            if ((rest = jt_text_after(argv[i], jt_setting_catalogue[s].key)) && *rest == '=')
                value = rest + 1;
        if (jt_settings_set(&settings, s, value, &err) < 0) {
            jt_log_error(&err);
            return JT_EXIT_USAGE;
        }
    }
    devices = jt_devices_open(&settings);
    for (int i = 0; i < JOBS; i++)
        jt_recorder_init(&jobs[i].recorder, &(struct jt_subject){ 0 }, settings.number[JT_SET_INTERVAL]);
    for (char line[8192]; fgets(line, sizeof line, stdin);) {
        struct jt_strings words = { 0 };
        jt_strings_split(&words, line, " \n");
        json_t *answer = words.count ? obey(&words) : json_null();
        json_dumpf(answer, stdout, JSON_ENCODE_ANY);
        puts("");
        fflush(stdout);
        json_decref(answer);
        jt_strings_free(&words);
    }
    close_all();
    for (int i = 0; i < JOBS; i++)
        jt_recorder_free(&jobs[i].recorder);
    jt_settings_free(&settings);
    return 0;
}
