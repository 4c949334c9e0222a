#include "reports/questions/question.h"

#include <errno.h>

#include "lib/base/memory.h"
#include "lib/db/site.h"

bool jt_viewer_is_admin(const struct jt_viewer *viewer)
{
    return !viewer->user && !viewer->accounts;
}

void jt_viewer_free(struct jt_viewer *viewer)
{
    free(viewer->user);
    free(viewer->accounts);
    free(viewer->name);
}

int jt_sees_funds(const struct jt_query *query, const char *account, struct jt_error *err)
{
    if (jt_viewer_is_admin(query->viewer))
        return 1;
    return (int)jt_db_count(query->db, "SELECT FROM sees_funds($1, $2, $3)",
                            JT_PARAMS(query->viewer->user, query->viewer->accounts, account), err);
}

struct jt_option *jt_question_options(const struct jt_question *question)
{
    struct jt_option *all = NULL;
    size_t count = 0;
    if (question->argument.help)
        *JT_PUSH(all, count) = question->argument;
    for (size_t t = 0; t < JT_COUNT(question->syntax.options); t++)
        for (const struct jt_option *option = question->syntax.options[t]; option && option->name; option++)
            *JT_PUSH(all, count) = *option;
    return jt_grow(all, count, sizeof *all);
}

static json_t *answer_from_sql(const struct jt_question *question, const struct jt_query *query,
                               struct jt_error *err)
{
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    g_ptr_array_add(values, query->viewer->user);
    g_ptr_array_add(values, query->viewer->accounts);
    g_autofree struct jt_option *options = jt_question_options(question);
    for (const struct jt_option *option = options; option->name; option++)
        g_ptr_array_add(values, (char *)jt_text_at(query->parameters, option->name));
    struct jt_params params = { (const char *const *)values->pdata, (int)values->len };
    json_t *rows = jt_db_rows(query->db, question->sql, params, err);
    return rows ? json_pack("{so}", question->lists[0].rows, rows) : NULL;
}

static json_t *answer_in_zone(const struct jt_question *question, struct jt_query query, struct jt_error *err)
{
    g_autoptr(GTimeZone) zone = jt_site_zone(query.db, err);
    if (!zone)
        return NULL;
    query.zone = zone;
    return question->sql ? answer_from_sql(question, &query, err) : question->answer(&query, err);
}

json_t *jt_ask(const struct jt_question *question, struct jt_query query, struct jt_error *err)
{
    if (question->access == JT_FOR_ADMINS && !jt_viewer_is_admin(query.viewer)) {
        jt_fail(err, EPERM, "this is for admins only");
        return NULL;
    }
    query.question = question;
    if (question->is_bare)
        return question->answer(&query, err);
    if (jt_db_in_transaction(query.db))
        return answer_in_zone(question, query, err);
    /* One snapshot, so that the parts of an answer add up while ingest writes. */
    if (jt_db_begin_reading(query.db, err) < 0)
        return NULL;
    json_auto_t *document = answer_in_zone(question, query, err);
    return jt_db_end(query.db, document ? 0 : -1, err) < 0 ? NULL : json_incref(document);
}

json_t *jt_ask_again(jt_answerer *answer, struct jt_query query, json_t *changes, struct jt_error *err)
{
    json_auto_t *parameters = json_deep_copy(query.parameters);
    json_object_update_new(parameters, changes);
    query.parameters = parameters;
    query.lazy = NULL;
    return answer(&query, err);
}

struct jt_lazy_lists *jt_lazy_for(enum jt_format format, struct jt_lazy_lists *lazy)
{
    return format == JT_AS_JSON || format == JT_AS_CSV ? lazy : NULL;
}

unsigned jt_question_formats(const struct jt_question *question)
{
    unsigned formats = JT_AS_JSON;
    if (question->lists[0].rows)
        formats |= JT_AS_CSV;
    if (question->lists[0].rows || question->page || question->page_with_samples)
        formats |= JT_AS_TEXT | JT_AS_HTML | JT_AS_PDF;
    return formats;
}

void jt_answer_fill_page(const struct jt_answer *answer, struct jt_page *page)
{
    const struct jt_question *question = answer->question;
    if (!page->is_text) /* a list in plain text starts with its table, for scripts */
        page->title = question->title;
    if (question->page_with_samples)
        question->page_with_samples(page, answer->document, answer->samples);
    else if (question->page)
        question->page(page, answer->document);
    else
        for (size_t i = 0; i < JT_COUNT(question->lists) && question->lists[i].rows; i++)
            jt_page_add_list(page, &question->lists[i], answer->document);
}

int jt_answer_write(const struct jt_answer *answer, enum jt_format format, struct jt_buffer *out,
                    struct jt_error *err)
{
    const struct jt_question *question = answer->question;
    if (format == JT_AS_CSV) {
        jt_list_write_csv(&question->lists[0], answer->document, answer->lazy, out);
        return 0;
    }
    if (format == JT_AS_TEXT && question->text) {
        g_autofree char *text = question->text(answer->document);
        jt_buffer_puts(out, text);
        return 0;
    }
    jt_auto(jt_page) page = { .is_text = format == JT_AS_TEXT };
    jt_answer_fill_page(answer, &page);
    return jt_page_write(&page, format, out, err);
}
