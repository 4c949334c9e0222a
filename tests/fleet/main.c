#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/program/options.h"
#include "tests/fleet/fleet.h"

static const struct jt_option flags[] = {
    { "seed", "N", "the same seed gives the same fleet (1)" },
    { "nodes", "N", "how many (100)" },
    { "apu-percent", "N", "nodes with 2 APUs and 96 threads; the rest have 64 threads (50)" },
    { "start", "TIME", "RFC 3339 (the span before now)" },
    { "span", "DURATION", "every job ends within it (1h)" },
    { "jobs-per-day", "N", "how often jobs arrive; 0 keeps every node busy (0)" },
    { "job-nodes", "LEAST-MOST", "narrow jobs are the most common (1-128)" },
    { "job-length", "LEAST-MOST", "each order of magnitude is as likely as the next (1m-12h)" },
    { "half-percent", "N", "one-node jobs that share their node with another (10)" },
    { "reboot-percent", "N", "jobs that lose a node and are requeued (0)" },
    { "job-ids", "N", "use ids again after this many (0: never)" },
    { "skew", "DURATION", "each node's clock is off by up to this (0s)" },
    { "file", "FILE", "write the records there, end to end" },
    { "to-spool", "DIR", "or as spool files" },
    { "kafka", "BROKERS", "or send them, keyed by host, to --kafka-topic" },
    { "collector", "DIR", "or go through a collector's spool and shipper, and resume after a kill" },
    { "jobcomp", "FILE", "append the scheduler's final records, as jobcomp JSON" },
    { "jobcomp-to", "TOPIC", "or send them to this topic of --kafka" },
    { "truth", "FILE", "write each run's true totals and its charge by rates.ini, as JSON Lines" },
    { "speed", "N", "times real time; 0 is as fast as can be (0)" },
    { "gated", NULL, "go only as many seconds into the span as the last line on standard input says" },
    { "skip", "DURATION", "leave out what is sent earlier in the span (0s)" },
    { "stop", "DURATION", "and what is sent from then on, so that jobs are left running" },
    { "parts", "N", "split the nodes into this many parts (1)" },
    { "part", "N", "and play only this one, counted from 0 (0)" },
    { 0 },
};

static const struct jt_command program = {
    .name = "fleet",
    .arguments = "",
    .summary = "Simulate a cluster's collectors and scheduler, and print as JSON how much they sent.",
    .examples = "fleet --nodes 1000 --span 4h --to-spool spool --jobcomp jobs.json --truth truth.jsonl",
    .options = { flags },
    .settings = JT_SETTING_BIT(JT_SET_HOST) | JT_SETTING_BIT(JT_SET_KAFKA_TOPIC) | JT_SETTING_BIT(JT_SET_INTERVAL) |
                JT_SETTING_BIT(JT_SET_SHIP_INTERVAL) | JT_SETTING_BIT(JT_SET_SPOOL_LIMIT),
};

struct reader {
    const struct jt_invocation *call;
    const char *bad_flag;
};

static int64_t read_number(struct reader *r, const char *name, int64_t (*parse)(const char *),
                           int64_t default_value, int64_t least, int64_t most)
{
    const char *text = jt_flag(r->call, name);
    int64_t value = text ? parse(text) : default_value;
    if (value >= least && value <= most)
        return value;
    r->bad_flag = name;
    return least;
}

static struct jt_range read_range(struct reader *r, const char *name, int64_t (*parse)(const char *),
                                  const char *default_value, int64_t least)
{
    struct jt_strings ends = { 0 };
    struct jt_range range = { 0 };
    jt_strings_split(&ends, jt_flag(r->call, name) ? jt_flag(r->call, name) : default_value, "-");
    if (ends.count == 1 || ends.count == 2)
        range = (struct jt_range){ parse(ends.items[0]), parse(ends.items[ends.count - 1]) };
    if (range.least < least || range.most < range.least)
        r->bad_flag = name;
    jt_strings_free(&ends);
    return range;
}

static void read_numbers(struct reader *r, struct jt_fleet_options *o)
{
    const int64_t longest = 1000 * JT_DAY;
    o->seed = read_number(r, "seed", jt_parse_count, 1, 0, INT64_MAX);
    o->nodes = read_number(r, "nodes", jt_parse_count, 100, 1, JT_MILLION);
    o->apu_percent = read_number(r, "apu-percent", jt_parse_count, 50, 0, 100);
    o->span = read_number(r, "span", jt_parse_duration, JT_HOUR, JT_SECOND, longest);
    o->start = read_number(r, "start", jt_time_parse, jt_now_ms() - o->span, JT_DAY, JT_TIME_MAX - 2 * longest);
    o->start -= o->start % JT_SECOND;
    o->jobs_per_day = read_number(r, "jobs-per-day", jt_parse_count, 0, 0, 100 * JT_MILLION);
    o->job_nodes = read_range(r, "job-nodes", jt_parse_count, "1-128", 1);
    o->job_length = read_range(r, "job-length", jt_parse_duration, "1m-12h", JT_SECOND);
    o->half_percent = read_number(r, "half-percent", jt_parse_count, 10, 0, 100);
    o->reboot_percent = read_number(r, "reboot-percent", jt_parse_count, 0, 0, 100);
    o->job_ids = read_number(r, "job-ids", jt_parse_count, 0, 0, 10 * JT_MILLION);
    o->skew = read_number(r, "skew", jt_parse_duration, 0, 0, JT_DAY);
    o->speed = read_number(r, "speed", jt_parse_count, 0, 0, JT_MILLION);
    o->skip = read_number(r, "skip", jt_parse_duration, 0, 0, longest);
    o->stop = read_number(r, "stop", jt_parse_duration, o->span + JT_MINUTE, o->skip, 2 * longest);
    o->parts = read_number(r, "parts", jt_parse_count, 1, 1, o->nodes);
    o->part = read_number(r, "part", jt_parse_count, 0, 0, o->parts - 1);
}

/* Made-up records go only where a flag says, never where the machine's own settings would send them. */
static int read_options(struct jt_invocation *call, struct jt_fleet_options *o, struct jt_error *err)
{
    struct reader r = { call };
    *o = (struct jt_fleet_options){ .gated = jt_flag(call, "gated"),
                                    .file = jt_flag(call, "file"),
                                    .spool = jt_flag(call, "to-spool"),
                                    .kafka = jt_flag(call, "kafka"),
                                    .collector = jt_flag(call, "collector"),
                                    .jobcomp = jt_flag(call, "jobcomp"),
                                    .jobcomp_topic = jt_flag(call, "jobcomp-to"),
                                    .truth = jt_flag(call, "truth"),
                                    .settings = &call->settings };
    read_numbers(&r, o);
    if (r.bad_flag)
        return jt_fail(err, EINVAL, "--%s is malformed or out of range", r.bad_flag);
    if (o->truth && (o->skip || o->parts > 1 || o->collector || jt_flag(call, "stop")))
        return jt_fail(err, EINVAL, "--truth needs the whole fleet and the whole span");
    if (o->jobcomp_topic && (!o->kafka || o->collector))
        return jt_fail(err, EINVAL, "--jobcomp-to needs --kafka, and no --collector");
    if (jt_settings_set(o->settings, JT_SET_CLUSTER, "fleet", err) < 0 ||
        jt_settings_set(o->settings, JT_SET_INGEST_URL, "", err) < 0 ||
        jt_settings_set(o->settings, JT_SET_KAFKA_BROKERS, o->kafka ? o->kafka : "", err) < 0)
        return -1;
    return o->collector ? jt_settings_set(o->settings, JT_SET_SPOOL, o->collector, err) : 0;
}

static int write_truth(const struct jt_fleet *fleet, struct jt_error *err)
{
    FILE *out = fopen(fleet->options->truth, "we");
    for (size_t i = 0; out && i < fleet->run_count; i++)
        jt_fleet_write_truth(fleet, fleet->runs[i], out);
    return !out || (ferror(out) | fclose(out)) ? jt_fail_errno(err, "cannot write %s", fleet->options->truth) : 0;
}

static int simulate(const struct jt_fleet_options *options, struct jt_error *err)
{
    struct jt_fleet fleet = { options };
    int64_t node_ms = 0;
    jt_fleet_plan(&fleet);
    int result = jt_fleet_play(&fleet, err) < 0 || (options->truth && write_truth(&fleet, err) < 0) ? -1 : 0;
    for (size_t i = 0; i < fleet.run_count; i++)
        if (fleet.runs[i]->share != JT_SECOND_HALF)
            node_ms += fleet.runs[i]->node_count * (fleet.runs[i]->end - fleet.runs[i]->start);
    if (result == 0)
        printf("{\"values\":%" PRId64 ",\"messages\":%" PRId64 ",\"bytes\":%" PRId64 ",\"job_records\":%" PRId64
               ",\"runs\":%zu,\"busy\":%.3f,\"start\":\"%s\"}\n",
               fleet.values, fleet.messages, fleet.bytes, fleet.job_records, fleet.run_count,
               jt_ratio(node_ms, options->nodes * options->span), jt_time_format(options->start).text);
    jt_fleet_free(&fleet);
    return result;
}

int main(int argc, char **argv)
{
    struct jt_invocation call;
    struct jt_fleet_options options;
    struct jt_error err = { 0 };
    int status = JT_EXIT_DONE;
    (void)argc;
    if (jt_invocation_read(&call, &program, argv + 1, &status)) {
        if (read_options(&call, &options, &err) < 0)
            status = JT_EXIT_USAGE;
        else
            status = simulate(&options, &err) < 0 ? JT_EXIT_FAILED : JT_EXIT_DONE;
        if (status != JT_EXIT_DONE)
            jt_log_error(&err);
    }
    jt_invocation_free(&call);
    return status;
}
