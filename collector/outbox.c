#include "collector/outbox.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/kafka_sender.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/spool.h"
#include "common/units.h"

#define BACKLOG_MAX (4 * JT_MIB) /* in memory, while the spool takes nothing */
#define LAST_CHANCE (3 * JT_SECOND)
#define BLOCK (4 * JT_KIB)

struct jt_outbox {
    const struct jt_settings *settings;
    int spool_fd, lock_fd;
    char *checkpoint_name;
    pthread_t thread;

    pthread_mutex_t mutex; /* guards this group */
    pthread_cond_t changed;
    struct jt_buffer records, checkpoint;
    bool fresh, closing;
    size_t dropped_bytes;

    /* The thread's own. */
    struct jt_kafka_sender *sender;
    struct jt_buffer backlog;
    int64_t spool_bytes; /* at most this much is there; others remove files */
    struct jt_complaint trouble, loss;
};

static int64_t on_disk(int64_t size)
{
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

static int64_t measure_spool(int spool_fd)
{
    struct jt_strings names = { 0 };
    struct jt_error shows_when_writing;
    int64_t bytes = 0;
    jt_spool_list(spool_fd, &names, &shows_when_writing);
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (fstatat(spool_fd, names.items[i], &status, 0) == 0)
            bytes += on_disk(status.st_size);
    }
    jt_strings_free(&names);
    return bytes;
}

/* Someone may have removed the folder. The sender shares the descriptor, so its number stays. */
static void reopen_spool(struct jt_outbox *outbox)
{
    struct jt_error shows_when_writing;
    int fd = jt_dir_make(outbox->settings->text[JT_SET_SPOOL], 0750, &shows_when_writing);
    if (fd >= 0)
        dup3(fd, outbox->spool_fd, O_CLOEXEC);
    jt_close(fd);
}

/* The last records are written even past the limit: there is no memory to keep them in afterwards. */
static int spool_backlog(struct jt_outbox *outbox, bool last, struct jt_error *err)
{
    int64_t size = on_disk((int64_t)outbox->backlog.size), limit = outbox->settings->number[JT_SET_SPOOL_LIMIT];
    if (!size)
        return 0;
    if (outbox->spool_bytes + size > limit)
        outbox->spool_bytes = measure_spool(outbox->spool_fd);
    if (!last && outbox->spool_bytes && outbox->spool_bytes + size > limit)
        return jt_fail(err, ENOSPC, "it has reached spool_limit, %s", jt_format_size(limit).text);
    if (jt_spool_add(outbox->spool_fd, &outbox->backlog, err) < 0)
        return -1;
    outbox->spool_bytes += size;
    jt_buffer_free(&outbox->backlog);
    return 0;
}

static void store(struct jt_outbox *outbox, const struct jt_buffer *checkpoint)
{
    struct jt_error err;
    if (outbox->trouble.pause_ms)
        reopen_spool(outbox);
    if (spool_backlog(outbox, false, &err) == 0 &&
        jt_file_replace(outbox->spool_fd, outbox->checkpoint_name, checkpoint->data, checkpoint->size, false,
                        &err) == 0) {
        jt_complaint_over(&outbox->trouble, "the spool takes records again");
        return;
    }
    jt_wrap(&err, "spool %s", outbox->settings->text[JT_SET_SPOOL]);
    jt_hint(&err, "Make room, or see that it is delivered. Up to %s of records wait in memory meanwhile.",
            jt_format_size(BACKLOG_MAX).text);
    jt_complain(&outbox->trouble, &err);
}

/* Appends what fits. Counters are cumulative, so the next record that does get through restores the totals. */
static size_t append_or_drop(struct jt_buffer *to, struct jt_buffer *from)
{
    size_t dropped = to->size && to->size + from->size > BACKLOG_MAX ? from->size : 0;
    jt_buffer_add(to, from->data, from->size - dropped);
    jt_buffer_free(from);
    return dropped;
}

/* Returns whether the outbox is closing. */
static bool take_turn(struct jt_outbox *outbox, bool may_wait)
{
    pthread_mutex_lock(&outbox->mutex);
    while (may_wait && !outbox->fresh && !outbox->closing)
        pthread_cond_wait(&outbox->changed, &outbox->mutex);
    bool fresh = outbox->fresh, closing = outbox->closing;
    size_t newly_dropped = append_or_drop(&outbox->backlog, &outbox->records);
    size_t dropped = outbox->dropped_bytes += newly_dropped;
    struct jt_buffer checkpoint = outbox->checkpoint;
    outbox->checkpoint = (struct jt_buffer){ 0 };
    outbox->fresh = false;
    pthread_mutex_unlock(&outbox->mutex);

    if (fresh)
        store(outbox, &checkpoint);
    if (fresh && dropped) {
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
    bool sending = outbox->sender != NULL;
    while (!take_turn(outbox, !sending))
        sending = outbox->sender && jt_kafka_sender_work(outbox->sender, 250);
    struct jt_error err;
    reopen_spool(outbox);
    if (spool_backlog(outbox, true, &err) < 0)
        jt_log("%s of records are lost: %s", jt_format_size((int64_t)outbox->backlog.size).text, err.text);
    int64_t deadline = jt_monotonic_ms() + LAST_CHANCE;
    while (outbox->sender && jt_kafka_sender_work(outbox->sender, 100) && jt_monotonic_ms() < deadline)
        ;
    return NULL;
}

static void release(struct jt_outbox *outbox)
{
    jt_kafka_sender_close(outbox->sender);
    jt_buffer_free(&outbox->backlog);
    jt_close(outbox->lock_fd);
    jt_close(outbox->spool_fd);
    free(outbox->checkpoint_name);
    free(outbox);
}

/* Named by host, since collectors of several nodes may share a folder. */
static int claim_spool(struct jt_outbox *outbox, struct jt_error *err)
{
    const char *path = outbox->settings->text[JT_SET_SPOOL], *host = outbox->settings->text[JT_SET_HOST];
    outbox->checkpoint_name = jt_format("%s.checkpoint", host);
    if ((outbox->spool_fd = jt_dir_make(path, 0750, err)) < 0)
        return jt_hint(err, "Run the collector as root, or name another folder with --spool.");
    char *name = jt_format("%s.lock", host);
    outbox->lock_fd = openat(outbox->spool_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    free(name);
    if (outbox->lock_fd < 0) {
        jt_fail_errno(err, "cannot write in the spool %s", path);
        return jt_hint(err, "Run the collector as root, or name another folder with --spool.");
    }
    if (flock(outbox->lock_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        jt_fail(err, EBUSY, "another collector for %s is using the spool %s", host, path);
        return jt_hint(err, "One collector serves a whole node. Stop the other one first.");
    }
    outbox->spool_bytes = measure_spool(outbox->spool_fd);
    return 0;
}

struct jt_outbox *jt_outbox_open(const struct jt_settings *settings, struct jt_buffer *checkpoint,
                                 struct jt_error *err)
{
    struct jt_outbox *outbox = jt_alloc(1, sizeof *outbox);
    struct jt_error first_start;
    *outbox = (struct jt_outbox){ .settings = settings,
                                  .spool_fd = -1,
                                  .lock_fd = -1,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER };
    if (claim_spool(outbox, err) < 0 || (settings->text[JT_SET_KAFKA_BROKERS] &&
                                         !(outbox->sender = jt_kafka_sender_open(settings, outbox->spool_fd, err))))
        goto fail;
    jt_file_read(outbox->spool_fd, outbox->checkpoint_name, JT_SPOOL_FILE_MAX, checkpoint, &first_start);
    if ((errno = pthread_create(&outbox->thread, NULL, work, outbox)) == 0)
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
    outbox->fresh = true;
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
