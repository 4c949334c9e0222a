#include "ingest/import/json_stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/buffer.h"
#include "common/text.h"

/* Only strings and brackets are followed here, to find where an item ends. jansson does the parsing. */
struct scanner {
    struct jt_reading *reading;
    const char *container;
    jt_json_item_handler *handler;
    void *context;
    int depth, item_depth;
    bool in_string, escaped, in_container, in_item;
    struct jt_buffer name; /* the last string outside an item */
    struct jt_buffer item;
    int64_t item_line;
};

static int deliver(struct scanner *s, struct jt_error *err)
{
    json_error_t syntax;
    char *text = jt_text_utf8(s->item.data),
         *key = s->container && s->name.size ? jt_text_utf8(s->name.data) : NULL;
    json_t *item = json_loads(text, JSON_DECODE_INT_AS_REAL, &syntax);
    struct jt_error problem;
    int result;
    if (item) {
        result = s->handler(s->reading, key, item, s->item_line, s->context, err);
    } else {
        /* jansson's message quotes the text, which may be a job's script or environment. */
        jt_fail(&problem, EINVAL, "the record is not valid JSON at line %" PRId64, s->item_line + syntax.line - 1);
        result = jt_reading_set_aside(s->reading, s->item_line, "", &problem, err);
    }
    json_decref(item);
    free(key);
    free(text);
    s->name.size = s->item.size = 0;
    s->in_item = false;
    return result;
}

static void follow_string(struct scanner *s, char c)
{
    s->in_string = s->escaped || c != '"';
    s->escaped = !s->escaped && c == '\\';
    if (s->in_string && !s->in_item && s->name.size <= JT_NAME_MAX)
        jt_buffer_add(&s->name, &c, 1);
}

static void open_bracket(struct scanner *s, char c)
{
    if (!s->in_item && s->depth == s->item_depth && c == '{' && (s->in_container || !s->container)) {
        s->in_item = true;
        s->item_line = jt_input_line_number(s->reading->input);
        jt_buffer_add(&s->item, &c, 1);
    } else if (!s->in_item && s->depth == 1) {
        s->in_container = s->name.size && jt_text_equal(s->name.data, s->container);
        s->name.size = 0;
    }
    s->depth++;
}

static int take(struct scanner *s, char c, struct jt_error *err)
{
    if (s->in_item)
        jt_buffer_add(&s->item, &c, 1);
    if (s->item.size > JT_LINE_MAX)
        return jt_fail(err, EINVAL, "%s:%" PRId64 ": the record is larger than the limit of %zu MiB",
                       jt_input_name(s->reading->input), s->item_line, JT_LINE_MAX >> 20);
    if (s->in_string) {
        follow_string(s, c);
    } else if (s->depth == 0 && c != '{') {
        return 0; /* a prompt or a warning between documents */
    } else if (c == '"') {
        s->in_string = true;
        if (!s->in_item)
            s->name.size = 0;
    } else if (c == '{' || c == '[') {
        open_bracket(s, c);
    } else if ((c == '}' || c == ']') && --s->depth == s->item_depth && s->in_item) {
        return deliver(s, err);
    }
    return 0;
}

int jt_json_stream(struct jt_reading *reading, const char *container, jt_json_item_handler *handler, void *context,
                   struct jt_error *err)
{
    struct scanner s = { reading, container, handler, context, .item_depth = container ? 2 : 0 };
    int result = 0, byte = 0;
    while (result == 0 && (byte = jt_input_byte(reading->input, err)) >= 0)
        result = take(&s, (char)byte, err);
    if (result == 0 && byte == -1 && s.depth) {
        jt_fail(err, EINVAL, "%s:%" PRId64 ": the JSON is cut short", jt_input_name(reading->input),
                s.in_item ? s.item_line : jt_input_line_number(reading->input));
        result = jt_hint(err, "The records before that were read. Make the file again, and import it again.");
    }
    jt_buffer_free(&s.name);
    jt_buffer_free(&s.item);
    return byte == -2 ? -1 : result;
}
