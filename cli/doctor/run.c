/* The list of checks, and making each within its time. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/doctor/check.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/signals.h"
#include "lib/base/units.h"
#include "lib/db/open.h"

static const struct check {
    const char *id;
    jt_check *make;
    const char *needs; /* an earlier check, which must have passed */
    bool uses_database;
    const char *if_silent; /* the fix, where no answer is itself the failure */
} checks[] = {
    { "configuration", jt_check_configuration },
    { "database", jt_check_database, .if_silent = "Check that PostgreSQL runs there, and the database setting." },
    { "schema", jt_check_schema, "database", true },
    { "clock", jt_check_clock, "database", true },
    { "broker", jt_check_broker, .if_silent = "Check that Kafka runs there, and kafka_brokers." },
    { "topic", jt_check_topic, "broker" },
    { "lag", jt_check_lag, "topic" },
    { "missed_offsets", jt_check_missed_offsets, "schema", true },
    { "slurm", jt_check_slurm },
    { "pbs", jt_check_pbs },
    { "sacct", jt_check_sacct, "schema", true },
    { "silent_nodes", jt_check_silent_nodes, "schema", true },
    { "node_clocks", jt_check_node_clocks, "schema", true },
    { "hardware", jt_check_hardware, "schema", true },
    { "set_aside", jt_check_set_aside, "schema", true },
    { "settling", jt_check_settling, "schema", true },
};

static size_t place_of(const char *id)
{
    size_t place = 0;
    while (place < JT_COUNT(checks) && !jt_text_equal(checks[place].id, id))
        place++;
    return place;
}

static void make(const struct check *check, struct jt_examination exam, json_t *items)
{
    struct jt_error err;
    bool ready = !check->uses_database || ((exam.db = jt_db_reach(exam.ingest, JT_PRIVATE_RUNNING, &err)) &&
                                           jt_db_limit_time(exam.db, exam.timeout_ms, &err) == 0);
    if (!ready || check->make(&exam, items, &err) < 0) {
        if (err.errnum == EACCES)
            jt_hint(&err, check->uses_database ? "Connect as a member of jobtally_ingest." : "Run this as root.");
        jt_check_say_error(items, JT_CHECK_UNKNOWN, &err);
    }
    jt_db_close(exam.db);
}

/* Returns whether the writer came to its end in time. */
static bool read_until(int fd, int64_t deadline, struct jt_buffer *out)
{
    char part[4096];
    ssize_t size = 1;
    for (int64_t left; size && (left = deadline - jt_monotonic_ms()) > 0 && jt_readable_within(fd, left);)
        if ((size = read(fd, part, sizeof part)) > 0)
            jt_buffer_add(out, part, (size_t)size);
    return size == 0;
}

/* Name look-ups, a server that stops in mid-answer and a lost file system obey no time limit but this one. */
static void make_in_time(const struct check *check, const struct jt_examination *exam, json_t *items)
{
    int ends[2] = { -1, -1 };
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (child == 0) {
        make(check, *exam, items);
        exit(json_dumpfd(items, ends[1], JSON_COMPACT) < 0);
    }
    struct jt_buffer answer = { 0 };
    jt_close(ends[1]);
    if (child < 0) {
        jt_check_say(items, JT_CHECK_UNKNOWN, NULL, "cannot start a process for it: %m");
    } else if (read_until(ends[0], jt_monotonic_ms() + exam->timeout_ms, &answer)) {
        json_t *found = json_loadb(answer.data, answer.size, 0, NULL);
        if (json_array_extend(items, found) < 0)
            jt_check_say(items, JT_CHECK_UNKNOWN, NULL, "its process ended without an answer");
        json_decref(found);
        waitpid(child, NULL, 0);
    } else {
        kill(child, SIGKILL); /* and no wait, since it may be stuck in the kernel */
        jt_check_say(items, check->if_silent ? JT_CHECK_FAILED : JT_CHECK_UNKNOWN,
                     check->if_silent ? check->if_silent : "Allow more time with --timeout.",
                     "there was no answer within %s", jt_format_duration(exam->timeout_ms).text);
    }
    jt_close(ends[0]);
    jt_buffer_free(&answer);
}

static int check_ids(const struct jt_strings *ids, struct jt_error *err)
{
    for (size_t i = 0; i < ids->count; i++) {
        if (place_of(ids->items[i]) < JT_COUNT(checks))
            continue;
        struct jt_nearest nearest = { .typed = ids->items[i] };
        for (size_t c = 0; c < JT_COUNT(checks); c++)
            jt_nearest_offer(&nearest, checks[c].id);
        jt_fail(err, EINVAL, "there is no check \"%s\"", ids->items[i]);
        return nearest.best ? jt_hint(err, "Did you mean \"%s\"?", nearest.best)
                            : jt_hint(err, "Their names are in the second column of: jobtally doctor");
    }
    return 0;
}

json_t *jt_doctor_run(const struct jt_examination *exam, struct jt_error *err)
{
    if (check_ids(&exam->skipped, err) < 0)
        return NULL;
    json_t *list = json_array(), *document = json_object();
    enum jt_status statuses[JT_COUNT(checks)] = { 0 };
    json_int_t counts[JT_STATUS_COUNT] = { 0 };
    for (size_t i = 0; i < JT_COUNT(checks); i++) {
        const struct check *check = &checks[i];
        enum jt_status needed = check->needs ? statuses[place_of(check->needs)] : JT_CHECK_OK;
        json_t *items = json_array();
        if (jt_strings_find(&exam->skipped, check->id))
            jt_check_say(items, JT_CHECK_SKIPPED, NULL, "--skip names it");
        else if (needed == JT_CHECK_SKIPPED)
            jt_check_say(items, JT_CHECK_SKIPPED, NULL, "it needs the check \"%s\", which is skipped",
                         check->needs);
        else if (needed != JT_CHECK_OK)
            jt_check_say(items, JT_CHECK_UNKNOWN, NULL, "the check \"%s\" must pass first", check->needs);
        else
            make_in_time(check, exam, items);
        counts[statuses[i] = jt_check_status(items)]++;
        json_array_append_new(
            list, json_pack("{ss ss so}", "id", check->id, "status", jt_status_names[statuses[i]], "items", items));
    }
    for (enum jt_status status = 0; status < JT_STATUS_COUNT; status++)
        json_object_set_new(document, jt_status_names[status], json_integer(counts[status]));
    json_object_set_new(document, "checks", list);
    return document;
}
