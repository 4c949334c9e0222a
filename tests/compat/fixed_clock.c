/* For LD_PRELOAD: the wall clock stands still at the modification time of the file $FIXED_CLOCK. The user is
 * always called root, because the name is stored beside the time, as the author of an entry or the owner of a file.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* The system call is made directly, because a sanitizer's stat() cannot be used while the sanitizer starts. */
static struct timespec fixed_time(void)
{
    struct statx status;
    if (syscall(SYS_statx, AT_FDCWD, getenv("FIXED_CLOCK"), 0, STATX_MTIME, &status) < 0)
        abort();
    return (struct timespec){ status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec };
}

int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT(readability-inconsistent-declaration-*) */
{
    if (clock != CLOCK_REALTIME)
        return (int)syscall(SYS_clock_gettime, clock, now);
    *now = fixed_time();
    return 0;
}

int gettimeofday(struct timeval *now, void *zone) /* NOLINT(readability-inconsistent-declaration-*) */
{
    (void)zone;
    struct timespec fixed = fixed_time();
    *now = (struct timeval){ fixed.tv_sec, fixed.tv_nsec / 1000 };
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-*) */
int getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size, struct passwd **found)
{
    __typeof__(getpwuid_r) *look_up = dlsym(RTLD_NEXT, "getpwuid_r");
    return look_up(uid == getuid() ? 0 : uid, entry, buffer, size, found);
}
