/* wrapper.h: measures a command and all that descends from it, with no root, cgroup or scheduler. The
 * command runs as a child that cannot tell the difference. One per process. */
#pragma once

#include "lib/program/settings.h"
#include "record/recorder.h"

struct jt_wrapping {
    char *const *argv;
    struct jt_subject subject;
    const char *name;
    int64_t cpus, memory_bytes; /* what the command is taken to hold; either may be unknown */
    bool joins;
    int64_t rank;      /* or JT_UNKNOWN */
    bool keeps_stdout; /* the caller will write to it afterwards */
    /* Given each stretch of new records as the command runs. */
    void (*keep)(void *context, const struct jt_buffer *records);
    /* Given every 3 or 30 s what is newer than those. Short stretches would take several times the room. */
    void (*preview)(void *context, const struct jt_buffer *records);
    void *context;
};

/* Returns the command's wait status, or -1 with the errnum of the failed fork or exec. */
int jt_wrap_command(const struct jt_wrapping *wrapping, const struct jt_settings *settings, struct jt_error *err);
