/* signals.h: how a service learns that it should stop, and how a child gets a clean start. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Blocks SIGINT and SIGTERM, ignores SIGPIPE, and returns a descriptor that turns readable, for good, once
 * one of the two has come. Call it before starting threads. -1 with errno. */
int jt_stop_open(void);
/* The same for SIGHUP, but reading a signalfd_siginfo from it takes the signal away. */
int jt_hangup_open(void);
/* Whether the descriptor is readable, or turns so within that time. */
bool jt_readable_within(int fd, int64_t wait_ms);
/* For a child between fork and exec: default actions, and nothing blocked. */
void jt_signals_reset(void);
