/* ask.h: the commands of the questions. They ask the server if one is set, and otherwise the database. */
#pragma once

#include "cli/command.h"
#include "cli/output.h"
#include "reports/questions/question.h"

/* The question must have a command. */
struct jt_command jt_question_command(const struct jt_question *question);

/* Opens an existing database, and stores in it the runs that `jobtally run` has left in files. */
struct jt_db *jt_db_open_with_own_runs(const struct jt_settings *settings, struct jt_error *err);
/* The values of those of these flags that were given, as a JSON object. */
json_t *jt_parameters_of(const struct jt_invocation *call, const struct jt_option *options);
/* Writes a document that a command has made in its own way. A NULL one stands for an error in err. */
int jt_output_write_answer(const struct jt_output *output, const struct jt_question *question,
                           const json_t *document, struct jt_error *err);
