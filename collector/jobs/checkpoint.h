/* checkpoint.h: columns that only a checkpoint has, from which the next collector carries on. Never shipped. */
#pragma once

enum jt_checkpoint_column {
    JT_KEPT_CLOCK = 1000, /* the wall clock at boot, as it ran when the job was first seen */
    JT_KEPT_ENDED_CPU,    /* µs: the job's CPU time that no living step accounts for */
    JT_KEPT_UNHOOKED,     /* 1 if a step has ended without a word from a hook */
    JT_KEPT_BASE = 1100,  /* plus a metric: what a container had counted before the run began */
    JT_KEPT_STEP = 1200,  /* plus a metric: of the ended steps (device 0), or a living one (its place + 1) */
};
