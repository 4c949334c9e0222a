#include "model/run/sched_steps.h"

#include <glib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define FIELD(member, kind) JT_FIELD(jt_sched_step, member, kind),
const struct jt_field jt_sched_step_fields[] = { JT_SCHED_STEP_FIELDS(FIELD){ 0 } };

/* Schedulers give a step's times in whole seconds. */
static int64_t unit_of(const struct jt_field *field)
{
    return field->type == JT_FIELD_TIME ? JT_SECOND : 1;
}

static bool needs_escape(unsigned char c)
{
    return c < ' ' || c == '|' || c == '%';
}

static void add_text(struct jt_buffer *out, const char *text)
{
    g_autofree char *valid = g_str_is_ascii(text) ? NULL : jt_text_utf8(text);
    if (valid)
        text = valid;
    while (*text) {
        size_t plain = 0;
        while (!needs_escape((unsigned char)text[plain]))
            plain++;
        jt_buffer_add(out, text, plain);
        text += plain;
        if (*text)
            jt_buffer_printf(out, "%%%02X", (unsigned char)*text++);
    }
}

/* Import writes a dozen numbers for each step, and printf would take longer than all the rest of that work. */
static void add_number(struct jt_buffer *out, int64_t number)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    jt_buffer_add(out, digits + first, sizeof digits - first);
}

static void add_line(struct jt_buffer *out, const struct jt_sched_step *step)
{
    size_t start = out->size;
    for (const struct jt_field *field = jt_sched_step_fields; field->name; field++) {
        const void *member = (const char *)step + field->offset;
        if (field->type == JT_FIELD_TEXT && *(char *const *)member)
            add_text(out, *(char *const *)member);
        else if (field->type != JT_FIELD_TEXT && *(const int64_t *)member >= 0)
            add_number(out, *(const int64_t *)member / unit_of(field));
        jt_buffer_add(out, "|", 1);
    }
    while (out->size > start && out->data[out->size - 1] == '|')
        out->size--;
    jt_buffer_add(out, "\n", 1);
}

void jt_sched_steps_add(struct jt_sched_steps *steps, const struct jt_sched_step *step)
{
    if (step->id && g_ascii_isdigit(*step->id)) /* the batch and extern steps always have one on each node */
        steps->most_tasks = jt_max(steps->most_tasks, step->tasks);
    if (steps->omitted) {
        steps->omitted++;
        return;
    }
    size_t before = steps->text.size;
    add_line(&steps->text, step);
    if (steps->text.size <= JT_SCHED_STEPS_BYTES_MAX)
        return;
    steps->text.size = before;
    steps->omitted = 1;
}

void jt_sched_steps_move(struct jt_sched_steps *steps, struct jt_sched_record *record)
{
    if (steps->text.size)
        record->steps = g_strndup(steps->text.data, steps->text.size);
    if (steps->omitted)
        record->steps_omitted = steps->omitted;
    if (steps->most_tasks)
        record->step_tasks = steps->most_tasks;
    jt_sched_steps_free(steps);
}

void jt_sched_steps_free(struct jt_sched_steps *steps)
{
    jt_buffer_free(&steps->text);
    steps->omitted = steps->most_tasks = 0;
}

bool jt_sched_steps_next(const char **cursor, struct jt_sched_step *step)
{
    jt_fields_free(jt_sched_step_fields, step);
    if (!*cursor || !**cursor)
        return false;
    size_t length = strcspn(*cursor, "\n");
    g_autofree char *line = g_strndup(*cursor, length);
    *cursor += length + ((*cursor)[length] == '\n');
    char *rest = line;
    for (const struct jt_field *field = jt_sched_step_fields; field->name && rest; field++) {
        void *member = (char *)step + field->offset;
        const char *value = strsep(&rest, "|");
        if (field->type != JT_FIELD_TEXT)
            *(int64_t *)member = jt_scale(jt_parse_count(value), unit_of(field), 1);
        else if (*value)
            *(char **)member = g_uri_unescape_string(value, NULL);
    }
    return true;
}
