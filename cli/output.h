/* output.h: where a document goes, and in which form. */
#pragma once

#include <jansson.h>

#include "lib/program/options.h"
#include "reports/documents/series/document.h"
#include "reports/render/page.h"

extern const struct jt_option jt_output_options[]; /* --format and --output */
extern const struct jt_option jt_list_output_options[], jt_report_output_options[];

struct jt_output {
    const char *path; /* borrowed; NULL for the stream */
    int stream;
    bool json, csv, html, pdf;
};

/* The form is that of --format, else of the file's ending, else text. Fails only for wrong usage. */
int jt_output_choose(struct jt_output *output, const struct jt_invocation *call, const char *path_flag,
                     struct jt_error *err);
/* The same for a command that can write CSV too. It then gives jt_output_write its CSV renderer. */
int jt_output_choose_for_list(struct jt_output *output, const struct jt_invocation *call, struct jt_error *err);
/* The same for a command whose answer is a page, and so can be HTML or PDF too. */
int jt_output_choose_for_report(struct jt_output *output, const struct jt_invocation *call, const char *path_flag,
                                struct jt_error *err);
/* Takes over the document. A NULL one stands for an error that is already in err. */
int jt_output_write(const struct jt_output *output, json_t *document, char *(*render)(const json_t *),
                    struct jt_error *err);
/* As text, HTML or PDF. Text is rich on a terminal that can show it. */
int jt_output_write_page(const struct jt_output *output, const struct jt_page *page, struct jt_error *err);
/* A job's report in any form, taking over the document as jt_output_write does. Samples are read only if drawn. */
int jt_output_write_job(const struct jt_output *output, json_t *job, struct jt_samples samples,
                        struct jt_error *err);
