#include "lib/base/thread.h"

#include <pthread.h>
#include <signal.h>

#include "lib/base/number.h"

int jt_thread_start_with_stack(void *(*work)(void *), void *argument, size_t stack_bytes)
{
    sigset_t all, before;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    if (stack_bytes)
        pthread_attr_setstacksize(&attributes, stack_bytes);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int problem = pthread_create(&thread, &attributes, work, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return problem;
}

int jt_thread_start(void *(*work)(void *), void *argument)
{
    return jt_thread_start_with_stack(work, argument, 0);
}

int64_t jt_cpu_clock_us(clockid_t clock)
{
    struct timespec used;
    return clock_gettime(clock, &used) == 0 ? used.tv_sec * JT_MILLION + used.tv_nsec / 1000 : JT_UNKNOWN;
}
