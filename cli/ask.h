/* ask.h: the commands of the questions. They ask the server if one is set, and otherwise the database, and
 * turn to the files of `jobtally run` for what those lack. */
#pragma once

#include "cli/answer.h"

/* The question must have a command. */
struct jt_command jt_question_command(const struct jt_question *question);

/* Opens an existing database, and stores in it the runs that `jobtally run` has left in files. */
struct jt_db *jt_db_open_with_own_runs(const struct jt_settings *settings, struct jt_error *err);
