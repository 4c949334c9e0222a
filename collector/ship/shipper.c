#include "collector/ship/shipper.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "collector/ship/sender.h"
#include "lib/base/cleanup.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "record/record.h"
#include "record/spool.h"

/* Files go in batches, each ended before the next begins. That bounds memory after a long outage. */
#define BATCH_BYTES (JT_RECORD_MAX / 2)
#define FIRST_PAUSE (2 * JT_SECOND)
#define LONGEST_PAUSE JT_MINUTE
#define REFUSED "refused"

static const struct jt_sender *const senders[] = { &jt_https_sender, &jt_kafka_sender };

struct jt_shipper {
    const struct jt_sender *sender;
    void *state;
    const struct jt_settings *settings;
    int spool_fd;
    struct jt_strings names; /* the batch's files */
    struct jt_buffer records;
    size_t done, in_flight; /* bytes of records */
    size_t message_max;     /* halved at each refusal, which finds both a size limit and a record at fault */
    unsigned failures;
    int64_t retry_at; /* monotonic */
    struct jt_complaint spool_failure, refusals;
};

int jt_shipper_open(struct jt_shipper **shipper, const struct jt_settings *settings, int spool_fd,
                    struct jt_error *err)
{
    *shipper = NULL;
    for (size_t i = 0; i < JT_COUNT(senders) && !*shipper; i++) {
        if (!settings->text[senders[i]->setting])
            continue;
        void *state = senders[i]->open(settings, err);
        if (!state)
            return -1;
        *shipper = jt_alloc(1, sizeof **shipper);
        **shipper = (struct jt_shipper){ senders[i], state, settings, spool_fd };
    }
    return 0;
}

int64_t jt_retry_pause(unsigned failures, uint64_t chance)
{
    int64_t mean = jt_min(FIRST_PAUSE / 2 << jt_min(failures, 16), LONGEST_PAUSE);
    return mean / 2 + (int64_t)(chance % (uint64_t)mean);
}

static void start_batch(struct jt_shipper *shipper)
{
    jt_auto(jt_strings) names = { 0 };
    struct jt_error err;
    if (jt_spool_list(shipper->spool_fd, &names, &err) < 0)
        jt_complain(&shipper->spool_failure, &err);
    for (size_t i = 0; i < names.count && shipper->records.size < BATCH_BYTES; i++) {
        if (jt_spool_read_own(shipper->spool_fd, names.items[i], &shipper->records, &err) == 0)
            jt_strings_push(&shipper->names, jt_strdup(names.items[i]));
        else if (err.errnum != ENOENT)
            jt_complain(&shipper->spool_failure, &err);
    }
    shipper->message_max = JT_RECORD_MAX;
}

static void end_batch(struct jt_shipper *shipper, bool delivered)
{
    bool failed = !delivered;
    for (size_t i = 0; delivered && i < shipper->names.count; i++) {
        struct jt_error err;
        if (jt_spool_remove(shipper->spool_fd, shipper->names.items[i], &err) < 0) {
            jt_complain(&shipper->spool_failure, &err);
            failed = true;
        }
    }
    shipper->failures = failed ? shipper->failures + 1 : 0;
    if (failed)
        shipper->retry_at = jt_monotonic_ms() + jt_retry_pause(shipper->failures, jt_random());
    jt_strings_free(&shipper->names);
    jt_buffer_free(&shipper->records);
    shipper->done = 0;
}

/* As many whole records as fit, and at least one. Damaged bytes travel too, for ingest to set aside. */
static size_t next_message(const struct jt_shipper *shipper, size_t most)
{
    const char *bytes = shipper->records.data + shipper->done;
    size_t size = shipper->records.size - shipper->done, used = 0;
    struct jt_record record;
    struct jt_error damaged;
    while (size > most && used < size) {
        jt_record_read(bytes + used, size - used, &record, &damaged);
        if (used + record.size > most)
            return used ? used : (size_t)jt_min((int64_t)record.size, JT_RECORD_MAX);
        used += record.size;
    }
    return size;
}

/* Once a tenth of spool_limit has been refused, the server is more likely at fault, so the rest stay queued. */
static int keep_refused(struct jt_shipper *shipper, size_t size)
{
    const char *spool = shipper->settings->text[JT_SET_SPOOL];
    struct jt_buffer record = { .data = shipper->records.data + shipper->done, .size = size };
    struct jt_error err;
    mkdirat(shipper->spool_fd, REFUSED, 0750);
    int directory = jt_dir_open(shipper->spool_fd, REFUSED);
    int result;
    if (jt_spool_size(directory) >= shipper->settings->number[JT_SET_SPOOL_LIMIT] / 10)
        result = jt_fail(&err, ENOSPC, "it holds a tenth of spool_limit");
    else
        result = jt_spool_add(directory, &record, &err);
    jt_close(directory);
    if (result < 0)
        jt_wrap(&err, "a record was refused, and holds up the rest, since it cannot go to %s/" REFUSED, spool);
    else
        jt_fail(&err, EINVAL, "a record of %zu bytes was refused, and is kept in %s/" REFUSED, size, spool);
    jt_hint(&err, "Let the server take messages of 512 KiB, and see its log. Then move the files back up.");
    jt_complain(result < 0 ? &shipper->spool_failure : &shipper->refusals, &err);
    return result;
}

static void take_outcome(struct jt_shipper *shipper, enum jt_delivery outcome)
{
    size_t size = shipper->in_flight;
    shipper->in_flight = 0;
    if (outcome == JT_REFUSED && next_message(shipper, 0) < size) {
        shipper->message_max = size / 2;
    } else if (outcome == JT_FAILED || (outcome == JT_REFUSED && keep_refused(shipper, size) < 0)) {
        end_batch(shipper, false);
    } else {
        shipper->done += size;
        if (outcome == JT_REFUSED)
            shipper->message_max = JT_RECORD_MAX;
    }
}

int64_t jt_shipper_work(struct jt_shipper *shipper, int wait_ms)
{
    if (!shipper)
        return JT_UNKNOWN;
    int64_t pause = shipper->retry_at - jt_monotonic_ms();
    if (pause > 0)
        return pause;
    if (!shipper->names.count)
        start_batch(shipper);
    if (!shipper->names.count)
        return JT_UNKNOWN;
    if (!shipper->in_flight && shipper->done < shipper->records.size) {
        shipper->in_flight = next_message(shipper, shipper->message_max);
        shipper->sender->send(shipper->state, shipper->records.data + shipper->done, shipper->in_flight);
    }
    enum jt_delivery outcome = shipper->in_flight ? shipper->sender->wait(shipper->state, wait_ms) : JT_PENDING;
    if (outcome != JT_PENDING)
        take_outcome(shipper, outcome);
    if (shipper->names.count && shipper->done == shipper->records.size)
        end_batch(shipper, true);
    return 0;
}

void jt_shipper_close(struct jt_shipper *shipper)
{
    if (!shipper)
        return;
    shipper->sender->close(shipper->state);
    jt_strings_free(&shipper->names);
    jt_buffer_free(&shipper->records);
    free(shipper);
}
