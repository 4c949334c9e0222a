/* run.h: `jobtally run`, for the full program and the portable one. It needs no database; the full program hands in
 * a function that stores the run. */
#pragma once

#include "cli/command.h"
#include "model/charge/rates.h"

enum { JT_RUN_OWN_FAILURE = 125 }; /* as in env(1) */

extern const struct jt_option jt_run_options[];

#define JT_RUN_COMMAND(function) \
    { \
        .name = "jobtally run", .arguments = "-- COMMAND...", \
        .summary = "Run a command, and report what it and its children used.\n" \
                   "Its streams, signals and exit status pass through. No root or scheduler is needed.", \
        .examples = "  jobtally run -- make -j4\n" \
                    "  jobtally run --cpus 8 --mem 16G --report run.json -- ./solver case.in\n" \
                    "  mpirun -n 64 jobtally run --job case7 -- ./solver; jobtally job case7\n", \
        .options = { jt_run_options }, .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_FINDINGS_AFTER), \
        .run = (function), .own_failure = JT_RUN_OWN_FAILURE, \
    }

/* Called once the finished run is in the spool. Adds the site's rates to the book, unless that is NULL. */
typedef void jt_run_storer(const struct jt_invocation *call, const char *id, struct jt_rate_book *rates);

/* Returns the command's exit status, or -1 for a wrong flag. store may be NULL. */
int jt_run_measured(const struct jt_invocation *call, jt_run_storer *store, struct jt_error *err);
