/* The pages for what cannot be shown. */
#include "reports/server/web/routes.h"
#include "reports/server/web/view.h"

static void ask_to_sign_in(struct jt_call *call, unsigned status, const char *complaint)
{
    struct jt_view view = { { "Sign in", "See what your jobs did, what they cost and what to change." }, call };
    struct jt_page *page = &view.page;
    if (complaint)
        jt_page_add(page, JT_BLOCK_FINDING, "Not signed in", jt_page_say(page, "%s", complaint))->tone =
            JT_TONE_POOR;
    jt_page_add(page, JT_BLOCK_FINDING, "With a link", "Run this on the cluster, and open the link that it prints:")
        ->code = "jobtally login";
    struct jt_block *form = jt_page_add(page, JT_BLOCK_FORM, "Sign in", NULL);
    form->link = jt_view_link(&view, "/sign-in", NULL);
    jt_page_add_field(page, form,
                      (struct jt_control){ JT_CONTROL_SECRET, "token", "Or with a token from an admin" });
    jt_view_send(&view, status);
    jt_page_free(page);
}

static const struct refusal {
    unsigned status;
    const char *title, *advice;
} refusals[] = {
    { 400, "That cannot be shown", "Go back and change what you asked for." },
    { 403, "Not allowed", "An admin can tell you more." },
    { 404, "Not found",
      "The address may be mistyped. A job is shown only to its owner, its account's coordinators and admins." },
    { 429, "Too many requests", "Try again shortly." },
    { 0, "No answer now", "Try again shortly." },
};

static const char *sentence_of(struct jt_page *page, const char *text)
{
    return *text ? jt_page_say(page, "%c%s.", g_ascii_toupper(*text), text + 1) : NULL;
}

void jt_web_refuse(struct jt_call *call, unsigned status, const struct jt_error *err)
{
    const struct refusal *refusal = refusals;
    while (refusal->status && refusal->status != status)
        refusal++;
    struct jt_view view = { { refusal->title }, call };
    struct jt_page *page = &view.page;
    if (status == 401) {
        ask_to_sign_in(call, 200, NULL);
    } else if (status == 403 && !call->viewer) {
        ask_to_sign_in(call, status, sentence_of(page, err->text));
    } else {
        struct jt_block *block = jt_page_add(page, JT_BLOCK_FINDING, sentence_of(page, err->text),
                                             *err->hint ? jt_page_say(page, "%s", err->hint) : refusal->advice);
        block->tone = JT_TONE_FAIR;
        jt_page_add_link(page, block, (struct jt_link){ "Go to the jobs", jt_view_link(&view, "/", NULL) });
        jt_view_send(&view, status);
    }
    jt_page_free(page);
}
