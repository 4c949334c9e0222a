/* ask_route.h: how the command line puts its questions to a server. Unlike the API's routes, this one keeps every
 * digit of a number and an error's hint apart, so that a command prints just what it would from the database. */
#pragma once

#include "reports/server/auth/questions.h"
#include "reports/server/route.h"

extern const struct jt_option jt_ask_options[];
jt_handler jt_answer_question;
