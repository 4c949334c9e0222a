/* answer.h: from a question's command line to its written answer, wherever that is found. The static jobtally has
 * this too. */
#pragma once

#include "cli/command.h"
#include "cli/output.h"
#include "reports/questions/question.h"

/* One run of a question's command. */
struct jt_asking {
    const struct jt_invocation *call;
    const struct jt_question *question;
    struct jt_query query;
    const json_t *document; /* once it is found */
    /* The finder sets these two. */
    struct jt_samples samples; /* of the job that it found */
    bool is_wrong_usage;       /* if it failed */
};
/* Returns the document, or NULL. */
typedef json_t *jt_answer_finder(struct jt_asking *asking, struct jt_error *err);

/* The command of a question that has one, but without `run`, and with only the settings of a database. */
struct jt_command jt_question_syntax(const struct jt_question *question);
/* Runs that command, and returns its exit status or -1. asking has only the call and the question. */
int jt_find_and_write(struct jt_asking *asking, jt_answer_finder *find, struct jt_error *err);

/* The values of those of these flags that were given, as a JSON object. */
json_t *jt_parameters_of(const struct jt_invocation *call, const struct jt_option *options);
/* Writes a document that a command has made in its own way. A NULL one stands for an error in err. */
int jt_output_write_answer(const struct jt_output *output, const struct jt_question *question,
                           const json_t *document, struct jt_error *err);
