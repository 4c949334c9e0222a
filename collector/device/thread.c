#include "collector/device/thread.h"

#include <pthread.h>
#include <signal.h>

int jt_thread_start(void *(*work)(void *), void *argument)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int problem = pthread_create(&thread, NULL, work, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!problem)
        pthread_detach(thread);
    return problem;
}
