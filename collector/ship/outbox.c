#include "collector/ship/outbox.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "collector/ship/shipper.h"
#include "collector/ship/thin.h"
#include "lib/base/cleanup.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "record/spool.h"

#define BACKLOG_MAX (4 * JT_MIB) /* in memory, while the spool takes nothing */
#define SHUTDOWN_WAIT (3 * JT_SECOND)
#define HEADROOM_MAX (8 * JT_MIB)   /* freed beyond the need, so that thinning is rare */
#define THIN_AGAIN (10 * JT_MINUTE) /* after it has failed to make room */

struct jt_outbox {
    const struct jt_settings *settings;
    int spool_fd, lock_fd;
    char *checkpoint_name;
    pthread_t thread;

    pthread_mutex_t mutex; /* guards this group */
    pthread_cond_t changed;
    struct jt_buffer records, checkpoint;
    bool pending, closing;
    size_t dropped_bytes;

    /* The thread's own. */
    struct jt_shipper *shipper;
    struct jt_buffer backlog;
    int64_t spool_bytes; /* at most this much is there; others remove files */
    int64_t thinned_samples, thin_at;
    size_t thin_backlog; /* bytes at the start of the backlog that are thinned already */
    struct jt_complaint write_failure, loss, thinning;
};

/* Someone may have removed the directory. The shipper shares the descriptor, so its number stays. */
static void reopen_spool(struct jt_outbox *outbox)
{
    struct jt_error ignored;
    int fd = jt_dir_make(outbox->settings->text[JT_SET_SPOOL], 0750, &ignored);
    if (fd >= 0)
        dup3(fd, outbox->spool_fd, O_CLOEXEC);
    jt_close(fd);
}

static void make_room(struct jt_outbox *outbox, int64_t size, int64_t limit)
{
    outbox->spool_bytes = jt_spool_size(outbox->spool_fd);
    if (outbox->spool_bytes + size <= limit || jt_monotonic_ms() < outbox->thin_at)
        return;
    jt_thin_spool(outbox->spool_fd, outbox->spool_bytes + size - limit + jt_min(limit / 16, HEADROOM_MAX),
                  &outbox->thinned_samples);
    outbox->spool_bytes = jt_spool_size(outbox->spool_fd);
    if (outbox->spool_bytes + size > limit)
        outbox->thin_at = jt_monotonic_ms() + THIN_AGAIN;
}

/* The last records are written even past the limit: there is no memory to keep them in afterwards. */
static int spool_backlog(struct jt_outbox *outbox, bool last, struct jt_error *err)
{
    int64_t size = jt_spool_on_disk((int64_t)outbox->backlog.size);
    int64_t limit = outbox->settings->number[JT_SET_SPOOL_LIMIT];
    if (!size)
        return 0;
    if (outbox->spool_bytes + size > limit)
        make_room(outbox, size, limit);
    if (!last && outbox->spool_bytes && outbox->spool_bytes + size > limit)
        return jt_fail(err, ENOSPC, "it has reached spool_limit, %s", jt_format_size(limit).text);
    if (jt_spool_add(outbox->spool_fd, &outbox->backlog, err) < 0)
        return -1;
    outbox->spool_bytes += size;
    jt_buffer_free(&outbox->backlog);
    outbox->thin_backlog = 0;
    return 0;
}

static void thin_backlog(struct jt_outbox *outbox)
{
    struct jt_buffer thin = { 0 };
    if (outbox->backlog.size < outbox->thin_backlog + BACKLOG_MAX / 8)
        return;
    outbox->thinned_samples += jt_thin_records(&outbox->backlog, &thin);
    jt_buffer_free(&outbox->backlog);
    outbox->backlog = thin;
    outbox->thin_backlog = thin.size;
}

static void report_thinning(struct jt_outbox *outbox)
{
    struct jt_error err;
    jt_fail(&err, ENOSPC, "%" PRId64 " old samples were thinned out since this collector started, for want of room",
            outbox->thinned_samples);
    jt_hint(&err, "Totals, peaks and job ends are kept. See that the spool is delivered, or raise spool_limit.");
    jt_complain(&outbox->thinning, &err);
}

static void store(struct jt_outbox *outbox, const struct jt_buffer *checkpoint)
{
    struct jt_error err;
    if (outbox->write_failure.pause_ms)
        reopen_spool(outbox);
    if (spool_backlog(outbox, false, &err) == 0 &&
        jt_file_swap(outbox->spool_fd, outbox->checkpoint_name, checkpoint->data, checkpoint->size, &err) == 0) {
        jt_complaint_over(&outbox->write_failure, "the spool takes records again");
        return;
    }
    jt_wrap(&err, "spool %s", outbox->settings->text[JT_SET_SPOOL]);
    jt_hint(&err, "Make room, or see that it is delivered. Up to %s of records wait in memory meanwhile.",
            jt_format_size(BACKLOG_MAX).text);
    jt_complain(&outbox->write_failure, &err);
    thin_backlog(outbox);
}

/* Appends what fits. Counters are cumulative, so the next record that does get through restores the totals. */
static size_t append_or_drop(struct jt_buffer *to, struct jt_buffer *from)
{
    size_t dropped = to->size && to->size + from->size > BACKLOG_MAX ? from->size : 0;
    jt_buffer_add(to, from->data, from->size - dropped);
    jt_buffer_free(from);
    return dropped;
}

static void await_change(struct jt_outbox *outbox, int64_t wait_ms)
{
    int64_t until = jt_monotonic_ms() + wait_ms;
    const struct timespec deadline = { until / JT_SECOND, until % JT_SECOND * JT_MILLION };
    while (wait_ms && !outbox->pending && !outbox->closing)
        if (pthread_cond_clockwait(&outbox->changed, &outbox->mutex, CLOCK_MONOTONIC, &deadline) != 0)
            return;
}

/* Waits for records, and writes them to the spool. Returns whether the outbox is closing. */
static bool store_next(struct jt_outbox *outbox, int64_t wait_ms)
{
    int64_t thinned_before = outbox->thinned_samples;
    pthread_mutex_lock(&outbox->mutex);
    await_change(outbox, wait_ms);
    bool pending = outbox->pending, closing = outbox->closing;
    outbox->dropped_bytes += append_or_drop(&outbox->backlog, &outbox->records);
    size_t dropped = outbox->dropped_bytes;
    struct jt_buffer checkpoint = outbox->checkpoint;
    outbox->checkpoint = (struct jt_buffer){ 0 };
    outbox->pending = false;
    pthread_mutex_unlock(&outbox->mutex);

    if (pending)
        store(outbox, &checkpoint);
    if (outbox->thinned_samples > thinned_before)
        report_thinning(outbox);
    if (pending && dropped) {
        struct jt_error err;
        jt_fail(&err, ENOSPC, "%s of records were lost since this collector started, for want of room in the spool",
                jt_format_size((int64_t)dropped).text);
        jt_complain(&outbox->loss, &err);
    }
    jt_buffer_free(&checkpoint);
    return closing;
}

static void *work(void *state)
{
    struct jt_outbox *outbox = state;
    for (int64_t pause = 0; !store_next(outbox, pause);)
        pause = jt_or(jt_shipper_work(outbox->shipper, 250), JT_HOUR);
    struct jt_error err;
    reopen_spool(outbox);
    if (spool_backlog(outbox, true, &err) < 0)
        jt_log("%s of records are lost: %s", jt_format_size((int64_t)outbox->backlog.size).text, err.text);
    if (outbox->thinned_samples)
        jt_log("%" PRId64 " old samples were thinned out in all", outbox->thinned_samples);
    int64_t deadline = jt_monotonic_ms() + SHUTDOWN_WAIT;
    while (jt_shipper_work(outbox->shipper, 100) == 0 && jt_monotonic_ms() < deadline)
        ;
    return NULL;
}

static void release(struct jt_outbox *outbox)
{
    jt_shipper_close(outbox->shipper);
    jt_buffer_free(&outbox->backlog);
    jt_close(outbox->lock_fd);
    jt_close(outbox->spool_fd);
    free(outbox->checkpoint_name);
    free(outbox);
}

/* The lock and the checkpoint are named by host, since collectors of several nodes may share a directory. */
static int lock_spool(struct jt_outbox *outbox, struct jt_error *err)
{
    const char *path = outbox->settings->text[JT_SET_SPOOL], *host = outbox->settings->text[JT_SET_HOST];
    outbox->checkpoint_name = jt_format("%s.checkpoint", host);
    outbox->spool_fd = jt_dir_make(path, 0750, err);
    if (outbox->spool_fd < 0)
        return jt_hint(err, "Run the collector as root, or name another directory with --spool.");
    jt_autofree char *name = jt_format("%s.lock", host);
    outbox->lock_fd = openat(outbox->spool_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (outbox->lock_fd < 0) {
        jt_fail_errno(err, "cannot write in the spool %s", path);
        return jt_hint(err, "Run the collector as root, or name another directory with --spool.");
    }
    if (flock(outbox->lock_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        jt_fail(err, EBUSY, "another collector for %s is using the spool %s", host, path);
        return jt_hint(err, "One collector serves a whole node. Stop the other one first.");
    }
    jt_spool_sweep(outbox->spool_fd);
    outbox->spool_bytes = jt_spool_size(outbox->spool_fd);
    return 0;
}

struct jt_outbox *jt_outbox_open(const struct jt_settings *settings, struct jt_buffer *checkpoint,
                                 struct jt_error *err)
{
    struct jt_outbox *outbox = jt_alloc(1, sizeof *outbox);
    struct jt_error problem;
    *outbox = (struct jt_outbox){ .settings = settings,
                                  .spool_fd = -1,
                                  .lock_fd = -1,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER };
    if (lock_spool(outbox, err) < 0 || jt_shipper_open(&outbox->shipper, settings, outbox->spool_fd, err) < 0)
        goto fail;
    if (jt_spool_read_own(outbox->spool_fd, outbox->checkpoint_name, checkpoint, &problem) < 0 &&
        problem.errnum != ENOENT)
        jt_log("%s; GPU and I/O totals may be low", problem.text);
    errno = pthread_create(&outbox->thread, NULL, work, outbox);
    if (errno == 0)
        return outbox;
    jt_fail_errno(err, "cannot start a thread");
fail:
    release(outbox);
    return NULL;
}

void jt_outbox_put(struct jt_outbox *outbox, struct jt_buffer *records, struct jt_buffer *checkpoint)
{
    pthread_mutex_lock(&outbox->mutex);
    outbox->dropped_bytes += append_or_drop(&outbox->records, records);
    jt_buffer_free(&outbox->checkpoint);
    outbox->checkpoint = *checkpoint;
    *checkpoint = (struct jt_buffer){ 0 };
    outbox->pending = true;
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->mutex);
}

void jt_outbox_close(struct jt_outbox *outbox)
{
    pthread_mutex_lock(&outbox->mutex);
    outbox->closing = true;
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->mutex);
    pthread_join(outbox->thread, NULL);
    release(outbox);
}
