/* GPFS (Storage Scale), from mmpmon's line for each mounted file system. A thread starts mmpmon and waits for it,
 * so that the sampling loop never does. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/device/sampler.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

#define TIME_LIMIT (5 * JT_SECOND)
#define REQUEST "fs_io_s\n"

struct mmpmon {
    char *program;
    int64_t started;
    pthread_mutex_t lock;
    pid_t pid; /* only while it is safe to signal */
    bool killed, abandoned;
    atomic_bool ended; /* may stay false after a kill, if the process waits in the kernel */
    /* The thread's own until `ended`. */
    int problem, status;
    struct jt_buffer output;
};

static void destroy(struct mmpmon *call)
{
    pthread_mutex_destroy(&call->lock);
    jt_buffer_free(&call->output);
    free(call->program);
    free(call);
}

static int spawn(char *program, int input, int output, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* A group of its own, so that a wrapper script's children can be ended with it. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int problem = posix_spawn(pid, program, &files, &attributes, (char *[]){ program, "-p", "-s", NULL }, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return problem;
}

static void publish(struct mmpmon *call, pid_t pid)
{
    pthread_mutex_lock(&call->lock);
    call->pid = pid;
    if (pid && call->killed)
        kill(-pid, SIGKILL);
    pthread_mutex_unlock(&call->lock);
}

static void *run(void *argument)
{
    struct mmpmon *call = argument;
    int input[2] = { -1, -1 }, output[2] = { -1, -1 };
    pid_t pid = 0;
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0 ||
        jt_file_write_fd(input[1], REQUEST, strlen(REQUEST)) < 0)
        call->problem = errno;
    jt_close(input[1]);
    if (!call->problem)
        call->problem = spawn(call->program, input[0], output[1], &pid);
    jt_close(input[0]);
    jt_close(output[1]);
    if (!call->problem) {
        publish(call, pid);
        if (jt_file_read_fd(output[0], JT_MIB, &call->output) < 0) {
            call->problem = errno;
            kill(-pid, SIGKILL);
        }
        waitid(P_PID, (id_t)pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT); /* its id stays taken until it is reaped */
        publish(call, 0);
        waitpid(pid, &call->status, WNOHANG);
    }
    jt_close(output[0]);
    pthread_mutex_lock(&call->lock);
    call->ended = true;
    bool last = call->abandoned;
    pthread_mutex_unlock(&call->lock);
    if (last)
        destroy(call);
    return NULL;
}

static struct mmpmon *start(const char *program, int64_t now)
{
    struct mmpmon *call = jt_alloc(1, sizeof *call);
    *call = (struct mmpmon){ .program = jt_strdup(program), .started = now, .lock = PTHREAD_MUTEX_INITIALIZER };
    int problem = jt_thread_start(run, call);
    if (problem) {
        call->problem = problem;
        call->ended = true;
    }
    return call;
}

/* Returns whether it had ended already. */
static bool stop(struct mmpmon *call, bool abandon)
{
    pthread_mutex_lock(&call->lock);
    bool ended = call->ended;
    if (call->pid)
        kill(-call->pid, SIGKILL);
    call->killed = true;
    call->abandoned = abandon;
    pthread_mutex_unlock(&call->lock);
    return ended;
}

/* Returns 1 while it runs, 0 once it has its output, or -1. Past its time limit it is killed. */
static int check(struct mmpmon *call, int64_t now, struct jt_error *err)
{
    bool ended = call->ended;
    if (!ended && now - call->started < TIME_LIMIT)
        return 1;
    if (!ended || call->killed) {
        stop(call, false);
        return jt_fail(err, ETIMEDOUT, "%s did not answer in %s", call->program,
                       jt_format_duration(TIME_LIMIT).text);
    }
    if (call->problem)
        return jt_fail(err, call->problem, "cannot run %s: %s", call->program, strerror(call->problem));
    if (call->status)
        return jt_fail(err, EIO, "%s failed: %.*s", call->program, (int)strcspn(call->output.data, "\n"),
                       call->output.data);
    return 0;
}

/* This kills mmpmon, and does not wait for it. */
static void cancel(struct jt_sampler *sampler, bool keep_stuck)
{
    struct mmpmon *call = sampler->pending;
    if (keep_stuck && !call->ended)
        return;
    if (stop(call, true))
        destroy(call);
    sampler->pending = NULL;
}

static int find(struct jt_sampler *sampler, struct jt_error *err)
{
    const char *program = sampler->settings->text[JT_SET_MMPMON];
    return access(program, X_OK) < 0 ? jt_fail_errno(err, "cannot run %s", program) : 0;
}

static const char *value_of(const char *line, const char *key)
{
    const char *at = strstr(line, key);
    return at ? at + strlen(key) : "";
}

static void count(struct jt_sampler *sampler, const char *line, int64_t at)
{
    static const char *const keys[] = { " _br_ ", " _bw_ ", " _oc_ ", " _cc_ ", " _dir_ ", " _iu_ " };
    const char *cluster = value_of(line, " _cl_ "), *system = value_of(line, " _fs_ ");
    jt_autofree char *name =
        jt_format("%.*s %.*s", (int)strcspn(cluster, " "), cluster, (int)strcspn(system, " "), system);
    struct jt_counter *counters = jt_sampler_channel(sampler, name)->counters;
    bool reset = false; /* the byte counts never wrap, so they tell a reset of the others from a wrap */
    for (size_t i = 0; i < JT_COUNT(keys); i++) {
        int64_t raw = jt_line_number(value_of(line, keys[i]), 0);
        bool bytes = i < JT_OPERATIONS;
        reset |= bytes && jt_known(raw) && raw < counters[i].last;
        int64_t step = jt_counter_step(&counters[i], raw, bytes || reset ? 0 : JT_WRAP_32,
                                       bytes ? JT_MOST_BYTES : JT_MOST_OPERATIONS, at);
        jt_meter_add(&sampler->meters[bytes ? i : JT_OPERATIONS], step);
    }
}

static int read_systems(struct jt_sampler *sampler, int64_t now, struct jt_error *err)
{
    if (!sampler->pending) {
        sampler->pending = start(sampler->settings->text[JT_SET_MMPMON], now);
        return 1;
    }
    struct mmpmon *call = sampler->pending;
    int result = check(call, now, err);
    if (result < 0) /* GPFS allows five at once, so the next is not started until this one is gone */
        cancel(sampler, true);
    if (result != 0)
        return result;
    for (char *rest = call->output.data; rest;) {
        const char *line = strsep(&rest, "\n");
        if (jt_text_after(line, "_fs_io_s_ ") && jt_line_number(value_of(line, " _rc_ "), 0) == 0)
            count(sampler, line, call->started);
    }
    cancel(sampler, false);
    jt_sampler_sweep(sampler);
    return sampler->count ? 0 : jt_fail(err, ENOENT, "mmpmon lists no mounted file system");
}

const struct jt_sampler_kind jt_gpfs = {
    .name = "GPFS", JT_FILE_SYSTEM_KIND, .device = JT_GPFS, .find = find, .read = read_systems, .cancel = cancel
};
