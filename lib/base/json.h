/* json.h: values into and out of JSON documents. Unknown is null there, and NaN here. */
#pragma once

#include <jansson.h>
#include <stdint.h>

json_t *jt_json_utf8(const char *text); /* replaces stray bytes; accepts NULL */
json_t *jt_json_number(double value);   /* an integer if it is whole */
json_t *jt_json_count(int64_t value);
json_t *jt_json_per(int64_t value, double per); /* value / per */
json_t *jt_json_ratio(double ratio);            /* at most 1 */
json_t *jt_json_time(int64_t time);
json_t *jt_json_day(int64_t day); /* days count from 1970 */

/* Adds to a count in an object. A missing count starts at 0. */
void jt_json_tally(json_t *counts, const char *key, int64_t more);

/* path is keys joined by dots, such as "cpu.efficiency". What is missing gives NULL or NaN. */
const json_t *jt_json_at(const json_t *json, const char *path);
double jt_number_at(const json_t *json, const char *path);
const char *jt_text_at(const json_t *json, const char *path);
/* Gives `to` the value that `from` has at the path, if it has one. The two then share that value. */
void jt_json_copy_path(json_t *to, const json_t *from, const char *path);

/* The document as the CLI and the API both print it. The caller frees it. */
char *jt_json_print(const json_t *document);
