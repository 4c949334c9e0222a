/* output.h: where a document goes, and in which format. The static binary has this too, so it names no question. */
#pragma once

#include "lib/program/options.h"
#include "reports/documents/series/document.h"
#include "reports/render/formats.h"

/* --format and --output: for text and JSON; for a report, which also has HTML and PDF; and for a list, with CSV
 * too. */
extern const struct jt_option jt_output_options[], jt_report_output_options[], jt_list_output_options[];

enum { JT_PLAIN_FORMATS = JT_AS_TEXT | JT_AS_JSON, JT_REPORT_FORMATS = JT_PLAIN_FORMATS | JT_AS_HTML | JT_AS_PDF };

struct jt_output {
    const char *path; /* borrowed; NULL for the stream */
    int stream;
    enum jt_format format;
};

/* The format is that of --format, else of the file's ending, else text. It must be one of `formats`. It fails
 * only for wrong usage. */
int jt_output_choose(struct jt_output *output, const struct jt_invocation *call, const char *path_flag,
                     unsigned formats, struct jt_error *err);

int jt_output_put(const struct jt_output *output, const char *bytes, size_t size, struct jt_error *err);
/* Writes text or JSON. Takes over the document; a NULL one stands for an error that is already in err. */
int jt_output_write(const struct jt_output *output, json_t *document, char *(*render)(const json_t *),
                    struct jt_error *err);
/* The same for a job's report in any format. Text is rich on a terminal that can show it. */
int jt_output_write_job(const struct jt_output *output, json_t *job, struct jt_samples samples,
                        struct jt_error *err);
/* Writes the document as JSON, a piece at a time. lazy has its lazy lists, or is NULL. */
int jt_output_write_json(const struct jt_output *output, const json_t *document, struct jt_lazy_lists *lazy,
                         struct jt_error *err);
