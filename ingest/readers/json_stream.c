#include "ingest/readers/json_stream.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { VALUES_MAX = 500000 }; /* in one job, or in one of its steps */
enum { MENDED_LINE_MAX = 1 << 20 };

/* Only strings and brackets are followed here, to find where an item ends. jansson does the parsing. */
struct scanner {
    struct jt_reading *reading;
    const struct jt_json_container *containers;
    const struct jt_json_container *container; /* it has no handler outside the containers */
    void *context;
    int depth, item_depth;
    bool in_string, escaped, in_item, at_line_start;
    bool too_large;        /* the rest of the item is followed but not kept */
    struct jt_buffer name; /* the last string outside an item */
    size_t string_at;      /* where in the item the last string began */
    size_t elements_at;    /* where in the item the elements of its long array begin; 0 outside that */
    size_t element_at;     /* the same for the element at hand */
    struct jt_buffer item;
    int64_t item_line;
    size_t cut_at;     /* where elements were taken out of the item */
    int64_t lines_cut; /* and how many lines they had */
    bool line_ahead;   /* the input has been read to the end of the line at hand */
};

static int64_t line_at_hand(const struct scanner *s)
{
    return jt_input_line_number(s->reading->input) - s->line_ahead;
}

static int64_t line_of(const struct scanner *s, const json_error_t *syntax)
{
    bool after_cut = s->lines_cut && (size_t)syntax->position > s->cut_at;
    return s->item_line + syntax->line - 1 + (after_cut ? s->lines_cut : 0);
}

/* Parses the item's text from an offset on. */
static json_t *parse_item(const struct scanner *s, size_t from, struct jt_error *problem)
{
    json_error_t syntax;
    if (jt_json_within_limits(s->item.data + from, s->item.size - from, VALUES_MAX, problem) < 0)
        return NULL;
    g_autofree char *text = jt_text_utf8(s->item.data + from);
    json_t *item = json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &syntax);
    if (!item) /* jansson's message quotes the text, which may be a job's script or environment */
        jt_fail(problem, EINVAL, "the record is not valid JSON at line %" PRId64, line_of(s, &syntax));
    return item;
}

static int set_aside_too_large(struct scanner *s, struct jt_error *err)
{
    s->name.size = s->item.size = 0;
    s->in_item = s->too_large = false;
    jt_fail(&s->reading->problem, EINVAL, "the record is larger than the limit of %zu MiB", JT_LINE_MAX >> 20);
    return jt_reading_set_aside(s->reading, s->item_line, "", err);
}

static int deliver(struct scanner *s, struct jt_error *err)
{
    if (s->too_large)
        return set_aside_too_large(s, err);
    json_auto_t *value = parse_item(s, 0, &s->reading->problem);
    struct jt_json_item item = { s->item_depth && s->name.size ? s->name.data : NULL, value, s->item_line,
                                 s->context };
    s->reading->withheld = s->item.data;
    int result = value ? s->container->handler(s->reading, &item, err)
                       : jt_reading_set_aside(s->reading, s->item_line, "", err);
    s->reading->withheld = NULL;
    s->name.size = s->item.size = 0;
    s->in_item = false;
    return result;
}

/* An element that cannot be parsed stays in the item, with all that follows it, so that the item is set aside. */
static void deliver_element(struct scanner *s)
{
    struct jt_error found_again;
    json_auto_t *element = parse_item(s, s->element_at, &found_again);
    if (!element) {
        s->elements_at = 0;
        return;
    }
    s->container->take_element(s->context, element);
    for (size_t i = s->elements_at; i < s->item.size; i++)
        s->lines_cut += s->item.data[i] == '\n';
    s->cut_at = s->item.size = s->elements_at;
    jt_buffer_puts(&s->item, "0"); /* it keeps the comma that may follow valid */
}

static bool opens_long_array(const struct scanner *s, char c)
{
    if (c != '[' || s->depth != s->item_depth + 1 || !s->container->long_array || s->too_large)
        return false;
    const char *rest = jt_text_after(s->item.data + s->string_at, s->container->long_array);
    return rest && *rest == '"';
}

static void begin_item(struct scanner *s)
{
    s->in_item = true;
    s->item_line = line_at_hand(s);
    s->string_at = s->elements_at = 0;
    s->lines_cut = 0;
    s->too_large = false;
    jt_buffer_puts(&s->item, "{");
    if (s->container->take_element)
        s->container->take_element(s->context, NULL);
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
    if (!s->in_item && s->depth == s->item_depth && c == '{' && s->container->handler) {
        begin_item(s);
    } else if (!s->in_item && s->depth == 1) {
        const struct jt_json_container *container = s->containers;
        while (container->handler && !(s->name.size && jt_text_equal(s->name.data, container->name)))
            container++;
        s->container = container;
        s->name.size = 0;
    } else if (s->in_item && opens_long_array(s, c)) {
        s->elements_at = s->item.size;
    } else if (s->elements_at && s->depth == s->item_depth + 2) {
        s->element_at = s->item.size - 1;
    }
    s->depth++;
}

static int close_bracket(struct scanner *s, struct jt_error *err)
{
    s->depth--;
    if (s->in_item && s->depth == s->item_depth)
        return deliver(s, err);
    if (s->depth == s->item_depth + 1)
        s->elements_at = 0;
    else if (s->elements_at && s->depth == s->item_depth + 2)
        deliver_element(s);
    return 0;
}

/* Among top-level items, a brace in the first column starts one. So a cut line does not swallow the rest. */
static int drop_cut_item(struct scanner *s, char c, struct jt_error *err)
{
    bool cut = s->item_depth == 0 && s->in_item && s->at_line_start && c == '{';
    s->at_line_start = c == '\n';
    if (!cut)
        return 0;
    s->in_item = s->in_string = s->escaped = false;
    s->item.size = 0;
    s->depth = 0;
    jt_fail(&s->reading->problem, EINVAL, "the record is cut short");
    jt_hint_at_encoding(&s->reading->problem, s->item.data);
    return jt_reading_set_aside(s->reading, s->item_line, "", err);
}

/* Between documents, an import may have a prompt or a warning. A log has only an array's punctuation. */
static int pass_over(struct scanner *s, char c, struct jt_error *err)
{
    if (!s->reading->options->is_log || strchr(" \t\r\n[],", c))
        return 0;
    int64_t line = jt_input_line_number(s->reading->input);
    if (jt_input_skip_line(s->reading->input, err) < 0)
        return -1;
    s->at_line_start = true;
    jt_fail(&s->reading->problem, EINVAL, "the line is not JSON, as the start of the file is");
    return jt_reading_set_aside(s->reading, line, "", err);
}

static int take(struct scanner *s, char c, struct jt_error *err)
{
    if (drop_cut_item(s, c, err) < 0)
        return -1;
    if (s->in_item && s->item.size >= JT_LINE_MAX) {
        s->too_large = true;
        s->elements_at = 0;
    } else if (s->in_item) {
        jt_buffer_add(&s->item, &c, 1);
    }
    if (s->in_string) {
        follow_string(s, c);
    } else if (s->depth == 0 && c == '}') {
        jt_fail(&s->reading->problem, EINVAL,
                "this brace closes nothing, so records before it may have been missed");
        return jt_reading_set_aside(s->reading, line_at_hand(s), "", err);
    } else if (s->depth == 0 && c != '{') {
        return pass_over(s, c, err);
    } else if (c == '"') {
        s->in_string = true;
        s->string_at = s->item.size;
        if (!s->in_item)
            s->name.size = 0;
    } else if (c == '{' || c == '[') {
        open_bracket(s, c);
    } else if (c == '}' || c == ']') {
        return close_bracket(s, err);
    }
    return 0;
}

static int take_bytes(struct scanner *s, struct jt_error *err)
{
    int byte;
    while ((byte = jt_input_byte(s->reading->input, err)) >= 0)
        if (take(s, (char)byte, err) < 0)
            return -1;
    return byte == -2 ? -1 : 0;
}

/* A line that is too long to hold, as a whole document may be, is taken as it is. */
static int take_mended_lines(struct scanner *s, struct jt_error *err)
{
    jt_auto(jt_buffer) line = { 0 };
    bool whole = true;
    for (int byte = 0; byte >= 0; line.size = 0) {
        while (line.size < MENDED_LINE_MAX && (byte = jt_input_byte(s->reading->input, err)) >= 0) {
            jt_buffer_add(&line, &(char){ (char)byte }, 1);
            if (byte == '\n')
                break;
        }
        if (byte == -2)
            return -1;
        s->line_ahead = byte == '\n';
        if (whole && s->line_ahead)
            s->containers->mend_line(s->context, &line);
        whole = s->line_ahead;
        for (size_t i = 0; i < line.size; i++)
            if (take(s, line.data[i], err) < 0)
                return -1;
    }
    return 0;
}

static void scanner_free(struct scanner *s)
{
    jt_buffer_free(&s->name);
    jt_buffer_free(&s->item);
}

int jt_json_stream(struct jt_reading *reading, const struct jt_json_container containers[], void *context,
                   struct jt_error *err)
{
    jt_auto(scanner) s = { reading, containers, containers, context, .item_depth = containers->name ? 2 : 0 };
    if ((containers->mend_line ? take_mended_lines(&s, err) : take_bytes(&s, err)) < 0)
        return -1;
    if (!s.depth)
        return 0;
    jt_fail(err, EINVAL, "%s:%" PRId64 ": the JSON is cut short", jt_input_name(reading->input),
            s.in_item ? s.item_line : jt_input_line_number(reading->input));
    jt_hint(err, "The records before that were read. Make the file again, and import it again.");
    return jt_hint_at_encoding(err, s.item.data);
}

/* Below a line of Slurm's text records or of a PBS log, JSON is part of some job's name or comment. */
static bool is_text_record(const char *line, size_t length)
{
    g_autofree char *lower = g_ascii_strdown(line, (gssize)length);
    bool is_prompt = strstr(lower, "json") && !jt_text_after(lower, "jobid") && !strstr(lower, " userid=");
    return (strstr(lower, "jobid") && !is_prompt) || g_pattern_match_simple("*/*/* *:*:*;?;*", lower);
}

static const char *first_object(const struct jt_reading *reading)
{
    const char *line = jt_input_head(reading->input);
    while (*line) {
        const char *start = line + strspn(line, " \t\n[");
        if (*start == '{')
            return start;
        const char *brace = start + strcspn(start, " |={\n");
        if (*brace == '{' && brace[-1] == ':' && !reading->options->columns) /* after grep's "file:" */
            return brace;
        size_t length = strcspn(start, "\n");
        if (reading->options->columns || is_text_record(start, length))
            return NULL;
        line = start + length;
    }
    return NULL;
}

bool jt_json_head_has(const struct jt_reading *reading, const char *member)
{
    int depth = 0;
    for (const char *c = first_object(reading); c && *c; c++) {
        if (*c == '"') {
            const char *rest = depth == 1 ? jt_text_after(c + 1, member) : NULL;
            if (rest && *rest == '"' && rest[1 + strspn(rest + 1, " \t\n")] == ':')
                return true;
            for (c++; *c && *c != '"'; c++)
                c += *c == '\\' && c[1];
        }
        depth += (*c == '{' || *c == '[') - (*c == '}' || *c == ']');
        if (!*c || depth == 0)
            break;
    }
    return false;
}

int64_t jt_json_slurm_count(const json_t *item, const char *path)
{
    const double largest_exact = 0x1p53;
    const json_t *value = jt_json_at(item, path);
    if (json_is_true(json_object_get(value, "set")) && !json_is_true(json_object_get(value, "infinite")))
        value = json_object_get(value, "number");
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (number < 0 || number > largest_exact)
        return JT_UNKNOWN;
    int64_t count = (int64_t)number;
    return (double)count < number || count == UINT32_MAX || count == UINT32_MAX - 1 ? JT_UNKNOWN : count;
}

const char *jt_json_string_at(const json_t *item, const char *path)
{
    const char *text = json_string_value(jt_json_at(item, path));
    return text ? text : "";
}

char *jt_json_copy_at(const json_t *item, const char *path)
{
    return jt_copy_or_null(jt_json_string_at(item, path));
}

char *jt_json_part_id(const json_t *job, const char *parent_path, char separator, const char *index_path)
{
    int64_t parent = jt_json_slurm_count(job, parent_path), index = jt_json_slurm_count(job, index_path);
    return parent > 0 && jt_known(index) ? jt_format("%" PRId64 "%c%" PRId64, parent, separator, index) : NULL;
}
