#include "collector/device/mmpmon.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/device/thread.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"

#define TIME_LIMIT (5 * JT_SECOND)
#define REQUEST "fs_io_s\n"

struct jt_mmpmon {
    char *program;
    int64_t started;
    pthread_mutex_t lock;
    pid_t pid; /* only while it is safe to signal */
    bool killed, ended, abandoned;
    /* The thread's own until `ended`. */
    int problem, status;
    struct jt_buffer output;
};

static void destroy(struct jt_mmpmon *call)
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

static void publish(struct jt_mmpmon *call, pid_t pid)
{
    pthread_mutex_lock(&call->lock);
    call->pid = pid;
    if (pid && call->killed)
        kill(-pid, SIGKILL);
    pthread_mutex_unlock(&call->lock);
}

static void *run(void *argument)
{
    struct jt_mmpmon *call = argument;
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

struct jt_mmpmon *jt_mmpmon_start(const char *program, int64_t now)
{
    struct jt_mmpmon *call = jt_alloc(1, sizeof *call);
    *call = (struct jt_mmpmon){ .program = jt_strdup(program), .started = now, .lock = PTHREAD_MUTEX_INITIALIZER };
    int problem = jt_thread_start(run, call);
    if (problem) {
        call->problem = problem;
        call->ended = true;
    }
    return call;
}

/* Returns whether it had ended already. */
static bool stop(struct jt_mmpmon *call, bool abandon)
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

bool jt_mmpmon_has_ended(struct jt_mmpmon *call)
{
    pthread_mutex_lock(&call->lock);
    bool ended = call->ended;
    pthread_mutex_unlock(&call->lock);
    return ended;
}

int jt_mmpmon_poll(struct jt_mmpmon *call, int64_t now, struct jt_buffer *output, int64_t *started,
                   struct jt_error *err)
{
    bool ended = jt_mmpmon_has_ended(call);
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
    jt_buffer_add(output, call->output.data, call->output.size);
    *started = call->started;
    return 0;
}

void jt_mmpmon_free(struct jt_mmpmon *call)
{
    if (call && stop(call, true))
        destroy(call);
}
