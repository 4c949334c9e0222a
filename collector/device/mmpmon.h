/* mmpmon.h: one call of GPFS's counter tool. A thread starts it and waits for it, so that no caller does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

struct jt_mmpmon;

struct jt_mmpmon *jt_mmpmon_start(const char *program, int64_t now);
/* 1 while it runs; 0 with what it printed, and when it was started; or -1. Past its time limit it is killed. */
int jt_mmpmon_poll(struct jt_mmpmon *call, int64_t now, struct jt_buffer *output, int64_t *started,
                   struct jt_error *err);
bool jt_mmpmon_has_ended(struct jt_mmpmon *call); /* one that waits in the kernel outlives being killed */
void jt_mmpmon_free(struct jt_mmpmon *call);      /* kills it, and does not wait; accepts NULL */
