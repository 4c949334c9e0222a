#include "reports/questions/question.h"

#include "lib/base/memory.h"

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
