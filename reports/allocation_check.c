/* Whether an account can pay for one more job. */
#include "common/units.h"
#include "reports/allocations.h"
#include "reports/books.h"

/* The next two set *refusal if they say no. This one returns whether the account has grants in the unit, or -1. */
static int check_unit(struct jt_db *db, const char *account, enum jt_grant_unit unit, int64_t wanted,
                      json_t **refusal, struct jt_error *err)
{
    const char *words = unit == JT_GPU_HOURS ? "GPU-hours" : "charged hours";
    struct jt_books books;
    int result = jt_books_read(&books, db, account, NULL, unit, err);
    if (result == 0 && jt_books_payer(&books, account)->count) {
        jt_draw_down(books.draws, books.draw_count);
        struct jt_grant funds = jt_payer_funds(jt_books_payer(&books, account), books.today);
        jt_sum left = jt_grant_left(&funds);
        if (!funds.amount)
            *refusal = json_sprintf("account %s has no grant of %s for today", account, words);
        else if (left <= 0)
            *refusal = json_sprintf("account %s has no %s left", account, words);
        else if (left < wanted)
            *refusal = json_sprintf("account %s has only %s %s left", account,
                                    jt_format_number(jt_sum_hours(left)).text, words);
        result = 1;
    }
    jt_books_free(&books);
    return result;
}

static int check_member(struct jt_db *db, const char *account, const char *user, json_t **refusal,
                        struct jt_error *err)
{
    json_t *rows =
        jt_db_rows(db, "SELECT id FROM account_links(NULL) WHERE account = $1 AND role = 'member' AND name = $2",
                   JT_PARAMS(account, user), err);
    if (!rows)
        return -1;
    if (!json_array_size(rows))
        *refusal = json_sprintf("%s is not a member of account %s", user, account);
    json_decref(rows);
    return 0;
}

json_t *jt_allocation_check(struct jt_db *db, const char *account, const char *user, int64_t charged_us,
                            int64_t gpu_us, struct jt_error *err)
{
    json_t *refusal = NULL;
    int charged = 0, gpu = 0;
    if (user && check_member(db, account, user, &refusal, err) < 0)
        return NULL;
    if (!refusal && (charged = check_unit(db, account, JT_CHARGED_HOURS, charged_us, &refusal, err)) < 0)
        return NULL;
    /* Spent GPU-hours do not stop a job without GPUs, unless they are all that the account has. */
    if (!refusal && (gpu_us || !charged) &&
        (gpu = check_unit(db, account, JT_GPU_HOURS, gpu_us, &refusal, err)) < 0)
        return NULL;
    if (!refusal && !charged && !gpu)
        refusal = json_sprintf("account %s has no grant", account);
    return json_pack("{ss sb so?}", "account", account, "allowed", !refusal, "reason", refusal);
}
