/* given_gpus.h: the GPUs that the environment gives a command. */
#pragma once

/* ROCR_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES, as jt_job_devices_assign takes them; NULL if neither says anything.
 * The caller frees it. */
char *jt_given_gpus(const char *sysfs_root);
