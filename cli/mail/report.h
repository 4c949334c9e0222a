/* report.h: the report of the job that Slurm's environment names. The subject, which holds the user's own words, is
 * never asked which job that is. */
#pragma once

#include "cli/mail/message.h"
#include "lib/program/settings.h"

/* Whether the mail is about the end of a job, and Slurm says whose. */
bool jt_mail_wants_report(void);
/* Waits up to wait_ms for the final record, and writes the mail with the report. It reads as the job's owner. */
int jt_mail_write_report(const struct jt_mail *mail, const struct jt_settings *settings, int64_t wait_ms,
                         struct jt_buffer *out, struct jt_error *err);
