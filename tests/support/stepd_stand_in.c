/* stepd_stand_in JOB hook_dir=DIR SCRIPT: calls the Slurm plug-in as a slurmstepd with one task would. It stands in
 * for Slurm on cgroup v2; start it in the step's `slurm` cgroup. With only hook_dir=DIR, it calls the plug-in's
 * Prolog. */
#include <slurm/spank.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static uint32_t job;

spank_context_t spank_context(void)
{
    return S_CTX_REMOTE;
}

spank_err_t spank_get_item(spank_t spank, spank_item_t item, ...)
{
    va_list args;
    (void)spank;
    va_start(args, item);
    *va_arg(args, uint32_t *) = item == S_JOB_ID ? job : item == S_JOB_UID ? getuid() : 1;
    va_end(args);
    return ESPANK_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return slurm_spank_job_prolog(NULL, 1, argv + 1);
    if (argc != 4)
        return 2;
    job = (uint32_t)strtoul(argv[1], NULL, 10);
    int failed = slurm_spank_init(NULL, 1, argv + 2);
    if (fork() == 0) {
        execl("/bin/sh", "sh", "-c", argv[3], NULL);
        _exit(127);
    }
    failed |= slurm_spank_task_post_fork(NULL, 1, argv + 2);
    wait(NULL);
    failed |= slurm_spank_task_exit(NULL, 1, argv + 2);
    return failed | slurm_spank_exit(NULL, 1, argv + 2);
}
