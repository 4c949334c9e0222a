/* pbs_values.h: the syntax of PBS's and Torque's values. Every function accepts NULL text. */
#pragma once

#include <stdint.h>

#include "lib/base/text.h"

int64_t jt_pbs_duration(const char *text); /* [[hours:]minutes:]seconds, in milliseconds; or JT_UNKNOWN */
int64_t jt_pbs_size(const char *text);     /* "30b", "4gb", "1mw", in bytes; or JT_UNKNOWN */

/* Totals; unknown where the text gives none. The three readers return false for malformed text. */
struct jt_pbs_holding {
    int64_t nodes, cpus, gpus, memory_bytes;
};
bool jt_pbs_vnodes(const char *text, struct jt_pbs_holding *held);       /* (a:ncpus=4+b:ncpus=4)+(c:ngpus=1) */
bool jt_pbs_hosts(const char *text, struct jt_pbs_holding *held);        /* a/0*4+b/0+c/0-3,8 */
bool jt_pbs_node_request(const char *text, struct jt_pbs_holding *held); /* 2:ppn=8:gpus=1+c:ppn=4 */

/* The distinct hosts of an exec_host or exec_vnode, sorted. */
void jt_pbs_host_names(const char *text, struct jt_strings *names);
