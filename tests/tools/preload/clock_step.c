/* For LD_PRELOAD: the wall clock is an hour ahead while the file $CLOCK_STEP_FILE exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT(readability-inconsistent-declaration-*) */
{
    const char *path = getenv("CLOCK_STEP_FILE");
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && clock == CLOCK_REALTIME && path && access(path, F_OK) == 0)
        now->tv_sec += 3600;
    return result;
}
