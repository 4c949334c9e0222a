#include "collector/device/nvml.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "collector/device/nvml_card.h"
#include "lib/base/library.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"

enum { CARDS_MAX = 64 };
#define OVERDUE (5 * JT_SECOND)

struct worker {
    struct jt_nvml *nvml;
    bool opened, answered, mig;
    bool handed_over; /* to a new job, which must get nothing of the last one's */
    int status, watchers;
    int64_t watched_since, busy_since; /* busy_since is unknown outside the library */
    struct published {
        struct jt_gpu gpu; /* the caller's, once it is opened */
        struct jt_meter meters[JT_GPU_METERS];
        struct jt_gpu_memory memory;
        bool gpm;
    } * units;
    size_t count;
};

/* All under the lock, which is never held across a call of the library. */
struct jt_nvml {
    char *path;
    int64_t interval_ms, counted_at;
    struct jt_nvml_library library;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int threads, searchers, state;
    bool stop, abandoned, started;
    struct jt_error problem;
    struct worker workers[CARDS_MAX];
    unsigned count;
};

static void wait_until(struct jt_nvml *nvml, int64_t at)
{
    pthread_cond_timedwait(&nvml->changed, &nvml->lock, &(struct timespec){ at / 1000, at % 1000 * JT_MILLION });
}

static void destroy(struct jt_nvml *nvml)
{
    for (struct worker *worker = nvml->workers; worker < nvml->workers + nvml->count; worker++) {
        for (size_t i = 0; i < worker->count; i++)
            free(worker->units[i].memory.processes);
        free(worker->units);
    }
    pthread_cond_destroy(&nvml->changed);
    pthread_mutex_destroy(&nvml->lock);
    free(nvml->path);
    free(nvml);
}

/* Each thread ends here, and gives up the lock that it holds. The last one shuts the library down. */
static void *leave(struct jt_nvml *nvml)
{
    if (nvml->threads == 1 && nvml->started && nvml->library.shutdown) {
        pthread_mutex_unlock(&nvml->lock);
        nvml->library.shutdown();
        pthread_mutex_lock(&nvml->lock);
    }
    nvml->threads--;
    bool last = !nvml->threads && nvml->abandoned;
    pthread_cond_broadcast(&nvml->changed);
    pthread_mutex_unlock(&nvml->lock);
    if (last)
        destroy(nvml);
    return NULL;
}

static void publish(struct worker *worker, const struct jt_nvml_card *card)
{
    for (size_t i = 0; i < card->count; i++) {
        const struct jt_nvml_unit *unit = &card->units[i];
        struct published *published = &worker->units[i];
        memcpy(published->meters, unit->gpu.meters, sizeof published->meters);
        free(published->memory.processes);
        published->memory = unit->memory;
        published->memory.processes = jt_alloc(unit->memory.count + 1, sizeof *unit->memory.processes);
        for (size_t p = 0; p < unit->memory.count; p++)
            published->memory.processes[p] = unit->memory.processes[p];
    }
}

/* Returns false if it was told to stop meanwhile. */
static bool sleep_until(struct jt_nvml *nvml, int64_t at)
{
    while (!nvml->stop && jt_monotonic_ms() < at)
        wait_until(nvml, at);
    return !nvml->stop;
}

static void open_card(struct worker *worker, struct jt_nvml_card *card)
{
    struct jt_nvml *nvml = worker->nvml;
    struct jt_retry retry = { 0 };
    while (!worker->opened && sleep_until(nvml, retry.at)) {
        worker->busy_since = jt_monotonic_ms();
        pthread_mutex_unlock(&nvml->lock);
        int status = jt_nvml_card_open(card, &nvml->library, (unsigned)(worker - nvml->workers));
        pthread_mutex_lock(&nvml->lock);
        worker->busy_since = JT_UNKNOWN;
        worker->answered = true;
        worker->status = status;
        worker->opened = status == JT_NVML_SUCCESS;
        jt_retry_later(&retry, jt_monotonic_ms());
    }
    worker->mig = card->mig;
    for (size_t i = 0; i < card->count; i++)
        *JT_PUSH(worker->units, worker->count) = (struct published){ .gpu = card->units[i].gpu,
                                                                     .memory.used = JT_UNKNOWN,
                                                                     .gpm = card->units[i].samples[0] };
}

static void start_for_new_job(struct worker *worker, struct jt_nvml_card *card)
{
    for (size_t i = 0; i < card->count; i++)
        memcpy(card->units[i].gpu.meters, worker->units[i].meters, sizeof worker->units[i].meters);
    jt_nvml_card_restart(card);
    worker->handed_over = false;
}

/* Utilization is read each second. The expensive calls are made less often as a job ages, but so that no more than
 * a thirtieth of it is still unread when it ends. */
static void read_card(struct worker *worker, struct jt_nvml_card *card)
{
    struct jt_nvml *nvml = worker->nvml;
    struct jt_retry retry = { 0 };
    int64_t next = 0, full_at = 0;
    while (sleep_until(nvml, next)) {
        if (!worker->watchers && !nvml->searchers) {
            jt_nvml_card_restart(card);
            pthread_cond_wait(&nvml->changed, &nvml->lock);
            continue;
        }
        if (worker->handed_over)
            start_for_new_job(worker, card);
        int64_t now = jt_monotonic_ms();
        int64_t pause = jt_min((now - worker->watched_since) / 30, nvml->interval_ms / 2);
        bool full = now - full_at >= pause || retry.pause;
        if (!full && !worker->watchers) { /* only its processes are wanted */
            wait_until(nvml, full_at + pause);
            continue;
        }
        worker->busy_since = now;
        pthread_mutex_unlock(&nvml->lock);
        bool read = jt_nvml_card_read(card, now, full);
        pthread_mutex_lock(&nvml->lock);
        worker->busy_since = JT_UNKNOWN;
        next = jt_max(now + JT_SECOND, jt_monotonic_ms() + JT_FRESH);
        if (!full || worker->handed_over)
            continue;
        publish(worker, card);
        full_at = now;
        if (read) {
            retry = (struct jt_retry){ 0 };
        } else {
            jt_nvml_card_restart(card);
            jt_retry_later(&retry, jt_monotonic_ms());
            next = retry.at;
        }
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct jt_nvml *nvml = worker->nvml;
    struct jt_nvml_card card = { 0 };
    pthread_mutex_lock(&nvml->lock);
    open_card(worker, &card);
    read_card(worker, &card);
    pthread_mutex_unlock(&nvml->lock);
    jt_nvml_card_close(&card);
    pthread_mutex_lock(&nvml->lock);
    return leave(nvml);
}

static void *find_function(void *handle, const char *symbol, const char *older)
{
    void *function = dlsym(handle, symbol);
    return function || !*older ? function : dlsym(handle, older);
}

/* The library is never unloaded, since a thread may be stuck inside it. */
static int count_cards(struct jt_nvml *nvml, unsigned *count, struct jt_error *err)
{
    void *handle = jt_library_open(nvml->path, err);
    if (!handle)
        return -1;
#define RESOLVE(member, symbol, older, parameters) nvml->library.member = find_function(handle, symbol, older);
    JT_NVML_FUNCTIONS(RESOLVE)
    int status = nvml->library.init ? nvml->library.init() : JT_NVML_NO_FUNCTION;
    nvml->started = status == JT_NVML_SUCCESS;
    if (nvml->started)
        status = JT_NVML_CALL(&nvml->library, count, count);
    return status == JT_NVML_SUCCESS ? 0 : jt_fail(err, EIO, "%s did not start: NVML error %d", nvml->path, status);
}

static void *load(void *argument)
{
    struct jt_nvml *nvml = argument;
    struct jt_error problem = { 0 };
    unsigned count = 0;
    int state = count_cards(nvml, &count, &problem);
    pthread_mutex_lock(&nvml->lock);
    nvml->state = state;
    nvml->problem = problem;
    nvml->counted_at = jt_monotonic_ms();
    for (; !state && nvml->count < count && nvml->count < CARDS_MAX; nvml->count++) {
        struct worker *worker = &nvml->workers[nvml->count];
        *worker = (struct worker){ .nvml = nvml, .busy_since = JT_UNKNOWN, .watched_since = nvml->counted_at };
        nvml->threads += jt_thread_start(work, worker) == 0;
    }
    return leave(nvml);
}

struct jt_nvml *jt_nvml_start(const char *library, int64_t interval_ms)
{
    struct jt_nvml *nvml = jt_alloc(1, sizeof *nvml);
    pthread_condattr_t attributes;
    nvml->path = jt_strdup(library);
    nvml->interval_ms = interval_ms;
    nvml->state = nvml->threads = 1;
    pthread_mutex_init(&nvml->lock, NULL);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&nvml->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    int problem = jt_thread_start(load, nvml);
    if (problem) {
        nvml->threads = 0;
        nvml->state = jt_fail(&nvml->problem, problem, "cannot start a thread: %s", strerror(problem));
    }
    return nvml;
}

void jt_nvml_stop(struct jt_nvml *nvml)
{
    pthread_mutex_lock(&nvml->lock);
    nvml->stop = true;
    pthread_cond_broadcast(&nvml->changed);
    pthread_mutex_unlock(&nvml->lock);
}

void jt_nvml_free(struct jt_nvml *nvml, int64_t wait_ms)
{
    if (!nvml)
        return;
    jt_nvml_stop(nvml);
    pthread_mutex_lock(&nvml->lock);
    for (int64_t limit = jt_monotonic_ms() + wait_ms; nvml->threads && jt_monotonic_ms() < limit;)
        wait_until(nvml, limit);
    nvml->abandoned = true;
    bool last = !nvml->threads;
    pthread_mutex_unlock(&nvml->lock);
    if (last)
        destroy(nvml);
}

int jt_nvml_state(struct jt_nvml *nvml, struct jt_error *err)
{
    pthread_mutex_lock(&nvml->lock);
    int state = nvml->state;
    if (state < 0)
        *err = nvml->problem;
    for (unsigned i = 0; i < nvml->count; i++)
        if (!nvml->workers[i].answered && jt_monotonic_ms() - nvml->counted_at < OVERDUE)
            state = 1;
    pthread_mutex_unlock(&nvml->lock);
    return state;
}

bool jt_nvml_has_searched(struct jt_nvml *nvml)
{
    bool searched = true;
    pthread_mutex_lock(&nvml->lock);
    for (const struct worker *worker = nvml->workers; worker < nvml->workers + nvml->count; worker++)
        searched &= !nvml->searchers || !worker->count || worker->units->memory.read_at;
    pthread_mutex_unlock(&nvml->lock);
    return searched;
}

bool jt_nvml_is_stuck(struct jt_nvml *nvml)
{
    pthread_mutex_lock(&nvml->lock);
    int64_t now = jt_monotonic_ms();
    bool stuck = nvml->state > 0;
    for (unsigned i = 0; i < nvml->count; i++)
        stuck |= now - jt_or(nvml->workers[i].busy_since, now) >= JT_SECOND;
    pthread_mutex_unlock(&nvml->lock);
    return stuck;
}

void jt_nvml_describe(struct jt_nvml *nvml, struct jt_buffer *text)
{
    pthread_mutex_lock(&nvml->lock);
    if (nvml->state)
        jt_buffer_printf(text, "NVIDIA GPUs: not measured: %s\n",
                         nvml->state < 0 ? nvml->problem.text : "the driver does not answer");
    else
        jt_buffer_printf(text, "NVIDIA GPUs: %u\n", nvml->count);
    for (unsigned i = 0; i < nvml->count; i++) {
        const struct worker *worker = &nvml->workers[i];
        if (!worker->answered)
            jt_buffer_printf(text, "  card %u: not measured: it does not answer\n", i);
        else if (!worker->opened)
            jt_buffer_printf(text, "  card %u: not measured: NVML error %d\n", i, worker->status);
        const char *lack = worker->mig ? "no utilization, since MIG is on and it has no GPM"
                                       : "no SM activity or occupancy, since it has no GPM";
        for (const struct published *unit = worker->units; unit && unit < worker->units + worker->count; unit++)
            jt_buffer_printf(text, "  card %u: %s %s %s; %s\n", i, unit->gpu.address, unit->gpu.type,
                             unit->gpu.uuid, unit->gpm ? "with SM activity and occupancy" : lack);
    }
    pthread_mutex_unlock(&nvml->lock);
}

static size_t entries_of(const struct worker *worker)
{
    return worker->opened ? worker->count : 1;
}

size_t jt_nvml_count(struct jt_nvml *nvml)
{
    size_t count = 0;
    pthread_mutex_lock(&nvml->lock);
    for (unsigned i = 0; i < nvml->count; i++)
        count += entries_of(&nvml->workers[i]);
    pthread_mutex_unlock(&nvml->lock);
    return count;
}

struct jt_gpu *jt_nvml_gpu(struct jt_nvml *nvml, size_t index, bool *in_order)
{
    bool gap = false, mig = false;
    pthread_mutex_lock(&nvml->lock);
    struct worker *worker = nvml->workers, *end = worker + nvml->count;
    for (unsigned i = 0; i < nvml->count; i++)
        mig |= nvml->workers[i].mig;
    for (; worker < end && index >= entries_of(worker); worker++) {
        index -= entries_of(worker);
        gap |= !worker->opened;
    }
    struct jt_gpu *gpu = worker < end && worker->opened ? &worker->units[index].gpu : NULL;
    pthread_mutex_unlock(&nvml->lock);
    *in_order = !(gap && mig);
    return gpu;
}

void jt_nvml_watch(struct jt_nvml *nvml, const struct jt_gpu *gpu, int change)
{
    struct worker *worker = &nvml->workers[gpu->card];
    pthread_mutex_lock(&nvml->lock);
    if (change > 0) {
        worker->handed_over |= !worker->watchers;
        worker->watched_since = jt_monotonic_ms();
        worker->units[gpu->part].memory.used = JT_UNKNOWN;
    }
    worker->watchers += change;
    pthread_cond_broadcast(&nvml->changed);
    pthread_mutex_unlock(&nvml->lock);
}

void jt_nvml_search(struct jt_nvml *nvml, int change)
{
    pthread_mutex_lock(&nvml->lock);
    nvml->searchers += change;
    pthread_cond_broadcast(&nvml->changed);
    pthread_mutex_unlock(&nvml->lock);
}

void jt_nvml_update(struct jt_nvml *nvml, struct jt_gpu *gpu)
{
    pthread_mutex_lock(&nvml->lock);
    memcpy(gpu->meters, nvml->workers[gpu->card].units[gpu->part].meters, sizeof gpu->meters);
    pthread_mutex_unlock(&nvml->lock);
}

/* Call it with the lock held. A reading that is too old says nothing. */
static struct jt_gpu_memory recent_memory(const struct jt_nvml *nvml, const struct jt_gpu *gpu)
{
    struct jt_gpu_memory memory = nvml->workers[gpu->card].units[gpu->part].memory;
    bool recent = jt_monotonic_ms() - memory.read_at < nvml->interval_ms / 2 + OVERDUE;
    return recent ? memory : (struct jt_gpu_memory){ .used = JT_UNKNOWN };
}

bool jt_nvml_is_used_by(struct jt_nvml *nvml, const struct jt_gpu *gpu, const struct jt_pids *pids)
{
    bool used = false;
    pthread_mutex_lock(&nvml->lock);
    struct jt_gpu_memory memory = recent_memory(nvml, gpu);
    for (size_t i = 0; i < memory.count; i++)
        used |= jt_pids_have(pids, memory.processes[i].pid);
    pthread_mutex_unlock(&nvml->lock);
    return used;
}

int64_t jt_nvml_memory_of(struct jt_nvml *nvml, const struct jt_gpu *gpu, const struct jt_pids *pids, bool alone)
{
    int64_t own = JT_UNKNOWN, others = 0;
    bool all_known = true, shared = false;
    pthread_mutex_lock(&nvml->lock);
    struct jt_gpu_memory memory = recent_memory(nvml, gpu);
    for (const struct jt_gpu_process *p = memory.processes; p && p < memory.processes + memory.count; p++) {
        if (jt_pids_have(pids, p->pid)) {
            all_known &= jt_known(p->bytes);
            own = jt_add(own, p->bytes);
        } else {
            shared = true;
            others = jt_add(others, p->bytes);
        }
    }
    pthread_mutex_unlock(&nvml->lock);
    /* In a container the driver may give the host's process ids, and under MPS those of the server. */
    if (!jt_known(own) || !all_known)
        return alone || !memory.used ? memory.used : JT_UNKNOWN;
    /* Managed memory is in the GPU's figure, but in no process's. */
    return alone || !shared ? jt_max(own, jt_or(memory.used, 0) - others) : own;
}
