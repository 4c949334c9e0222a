/* slurm_conf.h: what can be learnt from Slurm's configuration files without calling Slurm. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/text.h"

/* Starts as { 0 }. */
struct jt_slurm_conf {
    struct jt_strings pairs; /* key, value, key, value ... in the order of the files */
    size_t *line_ends;       /* places in pairs, for the lines that have any */
    size_t line_count;
};

/* Where this host's slurm.conf is, or NULL. */
const char *jt_slurm_conf_path(void);
/* Reads a file of KEY=VALUE words, such as slurm.conf or cgroup.conf, and those that it includes. On failure conf
 * has all that could be read. Free it either way. */
int jt_slurm_conf_read(struct jt_slurm_conf *conf, const char *path, struct jt_error *err);
/* The last value of a key, in any case; or NULL. */
const char *jt_slurm_conf_value(const struct jt_slurm_conf *conf, const char *key);
/* Whether a key's comma list has the word. A plug-in may be named without its kind, as in "cgroup". */
bool jt_slurm_conf_lists(const struct jt_slurm_conf *conf, const char *key, const char *word);
bool jt_slurm_conf_is_on(const struct jt_slurm_conf *conf, const char *key);
/* The pairs of one line, which are borrowed. */
struct jt_slurm_conf jt_slurm_conf_line(const struct jt_slurm_conf *conf, size_t line);
void jt_slurm_conf_free(struct jt_slurm_conf *conf);
/* The path of a file that `path` names: a relative one lies in the same directory. The caller frees it. */
char *jt_slurm_conf_beside(const char *path, const char *name);

/* ClusterName, in lower case as Slurm has it; the caller frees it. NULL if it is not found. */
char *jt_slurm_cluster_name(void);
/* The node with this short host name as its NodeName, NodeHostname or NodeAddr, for the caller to free; or NULL. */
char *jt_slurm_node_name(const char *host);
