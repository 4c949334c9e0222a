/* csv.h: lists as RFC 4180 text. Columns are the JSON keys, joined by dots; unknown is empty. The caller frees it.
 */
#pragma once

#include <jansson.h>

char *jt_csv_of(const char *keys, const json_t *rows); /* keys are separated by spaces */
char *jt_csv_of_all(const json_t *rows);               /* every key that any row has */
char *jt_jobs_csv(const json_t *page);
char *jt_usage_csv(const json_t *usage); /* without the total, which a spreadsheet would add in again */
