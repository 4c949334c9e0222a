#include "collector/process/guard.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/thread.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

/* In ms, and a reading gets up to twice that. The ranks of a job tend to hang together, so after one that was late
 * the next get less time. */
enum { PATIENCE = 25, SHORT_PATIENCE = 1 };
#define HUNG_AFTER JT_SECOND
enum { HELPERS_MAX = 768 }; /* the unit's TasksMax leaves room for them */
#define STACK (256 * JT_KIB)

struct batch {
    void (*read)(void *request);
    char *requests;
    size_t count, size;
    int64_t *cost_us;
};

/* A helper never ends, because `jobtally run` would take the I/O of an ended thread for its command's. */
struct helper {
    sem_t begin, done;
    char stat_path[64]; /* of its thread */
    bool on_duty;       /* false while it is idle, or left behind */
    pid_t reading;      /* or 0 */
    int64_t left_at, cpu_us;
};

/* A thread that is left behind outlives whatever asked for the reading, so these belong to the program. */
static struct {
    pthread_mutex_t lock; /* a helper touches the batches only while it is on duty */
    struct helper *helpers[HELPERS_MAX];
    size_t helper_count;
    struct batch *batches;
    size_t batch_count;
    struct place {
        size_t batch, request;
    } next;
    int64_t impatient_until;
} guard = { PTHREAD_MUTEX_INITIALIZER };
static _Thread_local bool is_helper;

/* Returns NULL after the last. */
static struct jt_process_request *next_request(void)
{
    for (; guard.next.batch < guard.batch_count; guard.next = (struct place){ guard.next.batch + 1 }) {
        const struct batch *batch = &guard.batches[guard.next.batch];
        if (guard.next.request < batch->count)
            return (void *)(batch->requests + guard.next.request * batch->size);
    }
    return NULL;
}

static void reply(enum jt_process_reply how)
{
    next_request()->reply = how;
    guard.next.request++;
}

static const struct helper *helper_reading(pid_t pid)
{
    for (size_t i = 0; i < guard.helper_count; i++)
        if (guard.helpers[i]->reading == pid)
            return guard.helpers[i];
    return NULL;
}

/* Passes over the processes that a helper is still waiting for. Returns whether a request is left. */
static bool has_request(void)
{
    for (const struct jt_process_request *request; (request = next_request());) {
        const struct helper *waiting = helper_reading(request->pid);
        if (!waiting)
            return true;
        reply(jt_monotonic_ms() - waiting->left_at < HUNG_AFTER ? JT_PROCESS_LATE : JT_PROCESS_HUNG);
    }
    return false;
}

static void charge(struct helper *helper, int64_t *cost_us)
{
    int64_t spent = jt_cpu_clock_us(CLOCK_THREAD_CPUTIME_ID) - helper->cpu_us;
    helper->cpu_us += spent;
    if (cost_us)
        *cost_us += spent;
}

/* It works on a copy, since the request is gone if the helper has been left behind meanwhile. */
static void read_next(struct helper *helper)
{
    struct jt_process_request *request = next_request();
    const struct batch batch = guard.batches[guard.next.batch];
    jt_autofree void *copy = memcpy(jt_alloc(1, batch.size), request, batch.size);
    helper->reading = request->pid;
    pthread_mutex_unlock(&guard.lock);
    batch.read(copy);
    pthread_mutex_lock(&guard.lock);
    helper->reading = 0;
    if (!helper->on_duty)
        return;
    memcpy(request, copy, batch.size);
    reply(JT_PROCESS_ANSWERED);
    if (guard.next.request == batch.count)
        charge(helper, batch.cost_us);
}

static void *help(void *argument)
{
    struct helper *helper = argument;
    is_helper = true;
    char *rest = stpcpy(helper->stat_path, "/proc/");
    ssize_t length = readlink("/proc/thread-self", rest, sizeof helper->stat_path - sizeof "/proc//stat");
    if (length > 0)
        memcpy(rest + length, "/stat", sizeof "/stat");
    for (;;) {
        if (sem_wait(&helper->begin) < 0)
            continue;
        pthread_mutex_lock(&guard.lock);
        while (helper->on_duty && has_request())
            read_next(helper);
        bool awaited = helper->on_duty;
        helper->on_duty = false;
        pthread_mutex_unlock(&guard.lock);
        if (awaited)
            sem_post(&helper->done);
    }
    return NULL;
}

/* Returns NULL if all are waiting, and no other can be started. */
static struct helper *idle_helper(void)
{
    for (size_t i = 0; i < guard.helper_count; i++)
        if (!guard.helpers[i]->reading)
            return guard.helpers[i];
    struct helper *helper = jt_alloc(1, sizeof *helper);
    sem_init(&helper->begin, 0, 0);
    sem_init(&helper->done, 0, 0);
    if (guard.helper_count == HELPERS_MAX || jt_thread_start_with_stack(help, helper, STACK) != 0) {
        free(helper);
        return NULL;
    }
    guard.helpers[guard.helper_count++] = helper;
    return helper;
}

/* One that is only short of CPU time, on a busy node or under a quota, is worth waiting for. */
static bool is_asleep(const struct helper *helper)
{
    char text[128];
    jt_file_peek(AT_FDCWD, helper->stat_path, text, sizeof text);
    return !strstr(text, ") R ");
}

static bool finishes_in_time(struct helper *helper)
{
    int64_t now = jt_monotonic_ms(), until = now + (now < guard.impatient_until ? SHORT_PATIENCE : PATIENCE);
    const struct timespec deadline = { until / JT_SECOND, until % JT_SECOND * JT_MILLION };
    return sem_clockwait(&helper->done, CLOCK_MONOTONIC, &deadline) == 0;
}

/* Waits until the helper has read all, or has been left behind at one request. */
static void hand_over(struct helper *helper)
{
    helper->on_duty = true;
    for (bool begun = false;; begun = true) {
        struct place before = guard.next;
        bool was_reading = helper->reading;
        pthread_mutex_unlock(&guard.lock);
        if (!begun)
            sem_post(&helper->begin);
        bool done = finishes_in_time(helper);
        bool asleep = !done && was_reading && is_asleep(helper);
        pthread_mutex_lock(&guard.lock);
        if (done)
            return;
        if (asleep && memcmp(&before, &guard.next, sizeof before) == 0)
            break;
    }
    helper->on_duty = false;
    helper->left_at = jt_monotonic_ms();
    guard.impatient_until = helper->left_at + HUNG_AFTER;
    reply(JT_PROCESS_LATE);
}

/* For a program that may start no thread at all, as under a limit of processes, and must still measure. */
static void read_unguarded(void)
{
    is_helper = true;
    guard.batches[guard.next.batch].read(next_request());
    is_helper = false;
    reply(JT_PROCESS_ANSWERED);
}

void jt_guard_ask(void (*read)(void *request), void *requests, size_t count, size_t size, int64_t *cost_us)
{
    *JT_PUSH(guard.batches, guard.batch_count) = (struct batch){ read, requests, count, size, cost_us };
}

void jt_guard_wait(void)
{
    pthread_mutex_lock(&guard.lock);
    while (has_request()) {
        struct helper *helper = idle_helper();
        if (helper)
            hand_over(helper);
        else if (guard.helper_count)
            reply(JT_PROCESS_HUNG);
        else
            read_unguarded();
    }
    free(guard.batches);
    guard.batches = NULL;
    guard.batch_count = 0;
    guard.next = (struct place){ 0 };
    pthread_mutex_unlock(&guard.lock);
}

bool jt_guard_is_helper(void)
{
    return is_helper;
}
