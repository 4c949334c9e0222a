/* The doctor's check of each host against the classes that today's rates give its latest jobs. A collector tells
 * what a job had, not all that the host has, so only what the jobs prove is a failure. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/doctor/check.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/rows.h"
#include "lib/db/site.h"
#include "model/charge/charge.h"
#include "record/event.h"

#define RELOAD ", and run: jobtally rates load FILE"

/* What a host's jobs show. Numbers may be unknown. */
struct hardware {
    const char *host;
    int64_t threads, threads_per_core, most_cores;
    int64_t cpus_per_core; /* as the scheduler counts CPUs: at least so many */
    bool cpus_per_core_exact;
    struct jt_strings gpus;
    bool apu;
    struct use {
        const struct jt_class *class;
        bool cheap_for_apu;
    } * uses;
    size_t use_count;
};

/* A scheduler may count cores where the hardware has two threads each, or give a job half a core. */
static void learn_counting(struct hardware *seen, const struct jt_event *event, const struct jt_sched_record *run)
{
    int64_t counted = jt_min(jt_scale(run->cpus, 1, run->nodes), event->cpus);
    if (!jt_known(run->cpus) || !jt_known(event->cpus) || !jt_known(event->cores) || counted < event->cores)
        return;
    bool maybe_unconfined = event->cpus == event->node_cpus && counted < event->cpus;
    seen->cpus_per_core = jt_max(seen->cpus_per_core, (counted + event->cores - 1) / event->cores);
    seen->cpus_per_core_exact |= event->cores > 1 && counted % event->cores == 0 && !maybe_unconfined;
}

static void learn_hardware(struct hardware *seen, const struct jt_event *event)
{
    if (!jt_known(seen->threads)) /* the newest */
        seen->threads = event->node_cpus;
    if (jt_known(event->cpus) && jt_known(event->cores))
        seen->threads_per_core = jt_max(seen->threads_per_core, (event->cpus + event->cores - 1) / event->cores);
    seen->most_cores = jt_max(seen->most_cores, event->cores);
    seen->apu |= event->gpu_shares_memory;
    jt_strings_split(&seen->gpus, event->gpu_addresses, ",");
    jt_strings_sort_unique(&seen->gpus);
}

/* Time may be free on purpose. */
static void learn_class(struct hardware *seen, const struct jt_rates *rates, const struct jt_sched_record *run)
{
    const struct jt_class *class = jt_classify(rates, run, seen->host);
    const struct jt_class *usual = jt_classify(rates, &(struct jt_sched_record){ .cluster = run->cluster }, "");
    for (size_t i = 0; i < seen->use_count; i++)
        if (seen->uses[i].class == class)
            return;
    *JT_PUSH(seen->uses, seen->use_count) = (struct use){ class, class->weight_ppm && !class->gpu_weight_ppm &&
                                                                     class->weight_ppm <= usual->weight_ppm };
}

/* An event that a later release wrote, and this one cannot read, says nothing about its host. */
static void learn_from_job(struct hardware *seen, const struct jt_rates *rates, const json_t *job)
{
    size_t size;
    unsigned char *bytes = g_base64_decode(jt_row_text(job, "event"), &size);
    const json_t *held = json_object_get(job, "run");
    struct jt_record record;
    struct jt_event event;
    struct jt_sched_record run;
    struct jt_error ignored;
    jt_fields_init(jt_sched_record_fields, &run);
    if (jt_record_read(bytes, size, &record, &ignored) == 0 && jt_event_read(&record, &event, &ignored) == 0) {
        learn_hardware(seen, &event);
        if (json_is_object(held) && jt_fields_from_json(jt_sched_record_fields, &run, held, &ignored) == 0) {
            learn_counting(seen, &event, &run);
            learn_class(seen, rates, &run);
        }
        jt_fields_free(jt_event_fields, &event);
    }
    jt_fields_free(jt_sched_record_fields, &run);
    g_free(bytes);
}

static void differ(json_t *items, const struct hardware *seen, const struct jt_class *class, const char *key,
                   int64_t stated, int64_t found, const char *at_least)
{
    char *fix = jt_format("Set %s = %" PRId64 " in [class %s], or give these hosts a class of their own" RELOAD,
                          key, found, class->name);
    jt_check_say(items, JT_CHECK_FAILED, fix,
                 "class %s counts with %s = %" PRId64 ", but collectors saw %s%" PRId64, class->name, key, stated,
                 at_least, found);
    jt_check_name_host(items, seen->host);
    free(fix);
}

static void compare(const struct hardware *seen, const struct use *use, json_t *items)
{
    const struct jt_class *class = use->class;
    int64_t per_core = jt_or(class->threads_per_core, 1),
            cores = jt_scale(seen->threads, 1, seen->threads_per_core);
    if (seen->apu && use->cheap_for_apu) {
        jt_check_say(items, JT_CHECK_FAILED,
                     "Put these hosts in match_hosts of [class apu], with weight = 2" RELOAD,
                     "collectors saw an APU, but class %s has weight %g, no more than a CPU node", class->name,
                     (double)class->weight_ppm / JT_MILLION);
        jt_check_name_host(items, seen->host);
    }
    if (seen->cpus_per_core > per_core || (seen->cpus_per_core_exact && seen->cpus_per_core < per_core))
        differ(items, seen, class, "threads_per_core", per_core, seen->cpus_per_core, "");
    /* Jobs that get one thread of each core hide the other. */
    bool maybe_hidden = seen->threads_per_core == 1 && cores == 2 * jt_or(class->node_cores, 0) &&
                        seen->most_cores <= class->node_cores;
    if (jt_known(class->node_cores) && jt_known(cores) && cores != class->node_cores && !maybe_hidden)
        differ(items, seen, class, "cores", class->node_cores, cores, "");
    if (jt_known(class->node_gpus) && (int64_t)seen->gpus.count > class->node_gpus)
        differ(items, seen, class, "gpus", class->node_gpus, (int64_t)seen->gpus.count, "at least ");
}

/* Returns whether there was anything to compare. */
static bool check_host(const json_t *host, const struct jt_rates *rates, json_t *items)
{
    const json_t *jobs = json_object_get(host, "jobs");
    struct hardware seen = { jt_row_text(host, "host"), JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN, JT_UNKNOWN };
    for (size_t i = 0; i < json_array_size(jobs); i++)
        learn_from_job(&seen, rates, json_array_get(jobs, i));
    for (size_t i = 0; i < seen.use_count; i++)
        compare(&seen, &seen.uses[i], items);
    if (seen.use_count && !jt_known(seen.threads_per_core)) {
        jt_check_say(items, JT_CHECK_UNKNOWN, "While a job runs there, run: jobtally-collector --check",
                     "collectors could not tell jobs' cores and threads");
        jt_check_name_host(items, seen.host);
    }
    jt_strings_free(&seen.gpus);
    free(seen.uses);
    return seen.use_count > 0;
}

int jt_check_hardware(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    struct jt_rate_book book;
    jt_rate_book_init(&book);
    json_t *hosts = jt_site_read_rates(exam->db, &book, err) < 0 ? NULL : jt_recent_jobs(exam, items, err);
    size_t compared = 0, count = json_array_size(hosts);
    for (size_t i = 0; i < count; i++)
        compared += check_host(json_array_get(hosts, i), jt_rate_book_at(&book, jt_now_ms()), items);
    if (compared)
        jt_check_say(items, JT_CHECK_OK, NULL, "no host's jobs contradict its class; hosts compared: %zu of %zu",
                     compared, count);
    else if (count)
        jt_check_say(items, JT_CHECK_UNKNOWN,
                     "Check the setting sacct or follow, and that all call the cluster the same.",
                     "the scheduler has told of no job that a collector saw");
    int result = hosts ? 0 : -1;
    json_decref(hosts);
    jt_rate_book_free(&book);
    return result;
}
