/* slurm_conf.h: what can be learnt from slurm.conf without calling Slurm. */
#pragma once

/* ClusterName, in lower case as Slurm has it; the caller frees it. NULL if it is not found. */
char *jt_slurm_cluster_name(void);
