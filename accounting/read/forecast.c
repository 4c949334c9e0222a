#include "accounting/read/forecast.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"

enum {
    FORECAST_DAYS = 3660,
    LEAP_DAYS = 32, /* are drawn at once where that gives the same result */
};

struct forecast {
    const struct jt_books *books;
    jt_sum *daily;                 /* for each of the books' payers */
    size_t *users;                 /* for each grant, how many payers draw on it */
    const struct jt_payer *wanted; /* the payers that it is for */
    size_t wanted_count, lasting;  /* lasting counts those that have not run out */
    int64_t *runs_out;
};

jt_sum jt_payer_daily_use(const struct jt_payer *payer)
{
    return payer->recent > 0 ? payer->recent / JT_BURN_DAYS : 0;
}

static bool newly_runs_out(const struct forecast *f, size_t wanted, int64_t day)
{
    if (jt_known(f->runs_out[wanted]))
        return false;
    struct jt_grant funds = jt_payer_funds(&f->wanted[wanted], day);
    return funds.amount && jt_grant_left(&funds) <= 0;
}

static void note_running_out(struct forecast *f, int64_t day)
{
    for (size_t w = 0; w < f->wanted_count; w++) {
        if (!newly_runs_out(f, w, day))
            continue;
        f->runs_out[w] = day;
        f->lasting--;
    }
}

static void draw_days(const struct forecast *f, int64_t first, int64_t count)
{
    for (size_t p = 0; p < f->books->payer_count; p++)
        jt_payer_draw(&f->books->payers[p], first, f->daily[p] * count, false);
}

/* The order of draws matters only where grants start or end, and where a shared one is used up. */
static bool leap_was_exact(const struct forecast *f, const struct jt_grant *before, int64_t day)
{
    for (size_t g = 0; g < f->books->grant_count; g++) {
        const struct jt_grant *grant = &f->books->grants[g];
        if ((day < grant->from && grant->from <= day + LEAP_DAYS) ||
            (day < grant->to && grant->to <= day + LEAP_DAYS))
            return false;
        if (f->users[g] > 1 && jt_grant_left(&before[g]) > 0 && jt_grant_left(grant) <= 0)
            return false;
    }
    for (size_t w = 0; w < f->wanted_count; w++)
        if (newly_runs_out(f, w, day))
            return false;
    return true;
}

/* Draws the LEAP_DAYS after a day, and notes who runs out before `end`. */
static void advance(struct forecast *f, int64_t day, int64_t end)
{
    size_t size = f->books->grant_count * sizeof *f->books->grants;
    g_autofree struct jt_grant *before = g_memdup2(f->books->grants, size);
    draw_days(f, day, LEAP_DAYS);
    if (leap_was_exact(f, before, day))
        return;
    memcpy(f->books->grants, before, size);
    for (int64_t next = day + 1; next <= day + LEAP_DAYS && next < end; next++) {
        draw_days(f, next, 1);
        note_running_out(f, next);
    }
}

int64_t *jt_forecast(const struct jt_books *books, const struct jt_payer *first, size_t count)
{
    g_autofree jt_sum *daily = jt_alloc(books->payer_count, sizeof *daily);
    g_autofree size_t *users = jt_alloc(books->grant_count, sizeof *users);
    for (size_t p = 0; p < books->payer_count; p++) {
        daily[p] = jt_payer_daily_use(&books->payers[p]);
        for (size_t i = 0; daily[p] && i < books->payers[p].count; i++)
            users[books->payers[p].grants[i] - books->grants]++;
    }
    int64_t end = 0;
    for (size_t g = 0; g < books->grant_count; g++)
        end = MAX(end, MIN(books->grants[g].to, books->today + FORECAST_DAYS));

    struct forecast f = { books, daily, users, first, count, count, jt_alloc(count, sizeof *f.runs_out) };
    for (size_t w = 0; w < count; w++)
        f.runs_out[w] = JT_UNKNOWN;
    size_t size = books->grant_count * sizeof *books->grants;
    g_autofree struct jt_grant *present = g_memdup2(books->grants, size);
    note_running_out(&f, books->today);
    for (int64_t day = books->today; day < end && f.lasting; day += LEAP_DAYS)
        advance(&f, day, end);
    memcpy(books->grants, present, size);
    return f.runs_out;
}
