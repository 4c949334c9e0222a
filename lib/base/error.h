/* error.h: the lowest layer says what failed, each caller adds what it was doing, the top prints it once. */
#pragma once

enum jt_exit { JT_EXIT_DONE = 0, JT_EXIT_FAILED = 1, JT_EXIT_USAGE = 2, JT_EXIT_SAID_NO = 3 };

struct jt_error {
    int errnum; /* an errno value, for callers that branch; EINVAL means that the input is at fault */
    char text[1024];
    char hint[512]; /* what to do about it; may be empty */
};

void jt_error_set(struct jt_error *err, int errnum, const char *fmt, ...) __attribute__((format(printf, 3, 4)));
void jt_error_set_errno(struct jt_error *err, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
void jt_error_prefix(struct jt_error *err, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
void jt_error_advise(struct jt_error *err, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

static inline int jt_failure(void)
{
    return -1;
}

/* Each returns -1, so that failing is one statement. As macros they let the static analyser see that. */
#define jt_fail(...) (jt_error_set(__VA_ARGS__), jt_failure())
#define jt_fail_errno(...) (jt_error_set_errno(__VA_ARGS__), jt_failure()) /* appends errno's text */
#define jt_wrap(...) (jt_error_prefix(__VA_ARGS__), jt_failure())          /* puts "context: " in front */
#define jt_hint(...) (jt_error_advise(__VA_ARGS__), jt_failure())          /* sets the hint */
