#include "accounting/read/books.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "model/charge/charge.h"

extern const char jt_sql_read_payers[], jt_sql_read_finished_use[], jt_sql_read_running_use[];

const char *const jt_grant_units[JT_GRANT_UNITS] = { "charged_hours", "gpu_hours" };

enum {
    MONTH_DAYS = 31,
    NAMED_ACCOUNTS_MAX = 1000, /* for more, it is quicker to read the use of all accounts */
};

jt_sum jt_sum_parse(const char *text)
{
    jt_sum sum = 0;
    for (const char *digit = text + (*text == '-'); *digit >= '0' && *digit <= '9'; digit++)
        sum = sum * 10 + (*digit - '0');
    return *text == '-' ? -sum : sum;
}

double jt_sum_hours(jt_sum amount)
{
    return (double)amount / JT_US_PER_HOUR;
}

json_t *jt_json_hours(jt_sum amount)
{
    return jt_json_number(jt_sum_hours(amount));
}

void jt_payer_draw(const struct jt_payer *payer, int64_t day, jt_sum amount, bool running)
{
    jt_sum *last = NULL;
    for (size_t i = 0; amount && i < payer->count; i++) {
        struct jt_grant *grant = payer->grants[i];
        if (!jt_grant_holds(grant, day))
            continue;
        jt_sum part = MAX(MIN(amount, jt_grant_left(grant)), 0);
        last = running ? &grant->running : &grant->used;
        *last += part;
        amount -= part;
    }
    if (last)
        *last += amount;
}

struct jt_grant jt_payer_funds(const struct jt_payer *payer, int64_t day)
{
    struct jt_grant funds = { .account = payer->account };
    for (size_t i = 0; i < payer->count; i++) {
        const struct jt_grant *grant = payer->grants[i];
        if (!jt_grant_holds(grant, day))
            continue;
        funds.amount += grant->amount;
        funds.used += grant->used;
        funds.running += grant->running;
        funds.to = jt_max(funds.to, grant->to);
    }
    return funds;
}

/* A row of ledger_month, or one in its form. */
struct month_row {
    int64_t month;
    char *account, *days;
};
static const struct jt_field month_fields[] = {
    JT_FIELD(month_row, month, DAY),
    JT_FIELD(month_row, account, TEXT),
    JT_FIELD(month_row, days, TEXT),
    { 0 },
};

/* Use comes account by account and is drawn day by day, so one month of it is held at a time. */
struct jt_use_reader {
    struct jt_db *db;
    GHashTable *payers;         /* by name */
    struct jt_buffer accounts;  /* one on a line; empty for all */
    struct jt_short_text since; /* the first day that matters */
    struct jt_result *result;   /* NULL if there are no grants */
    bool running;               /* which runs the result is of */
    struct month_row next;      /* read ahead; its account is NULL after the last row */
    int64_t month, day;         /* the month that is held, and its first day that is not drawn */
    jt_sum *amounts;            /* for each day of that month, for each payer */
};

struct jt_payer *jt_books_payer(const struct jt_books *books, const char *account)
{
    return g_hash_table_lookup(books->use->payers, account);
}

/* A row of read_payers.sql. */
struct payer_row {
    char *account, *parent;
    int64_t id, amount_us, from_day, to_day;
};
static const struct jt_field payer_fields[] = {
    JT_FIELD(payer_row, account, TEXT),
    JT_FIELD(payer_row, parent, TEXT),
    JT_FIELD(payer_row, id, COUNT),
    JT_FIELD(payer_row, amount_us, COUNT),
    JT_FIELD(payer_row, from_day, DAY),
    JT_FIELD(payer_row, to_day, DAY),
    { 0 },
};

/* A payer's place in the tree. */
struct tree_node {
    char *parent_name;
    struct tree_node *parent;
    size_t first_grant, grant_count; /* its own */
    const struct tree_node *seen_from;
};

struct ranked_grant {
    struct jt_grant *grant;
    int64_t distance; /* from the payer to the grant's account */
};

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked_grant *a = left, *b = right;
    if (a->grant->to != b->grant->to)
        return jt_compare(a->grant->to, b->grant->to);
    if (a->distance != b->distance)
        return jt_compare(a->distance, b->distance);
    return jt_compare(a->grant->id, b->grant->id);
}

/* A restored tree may have a loop, so the walk ends at an account that it has seen. */
static void list_grants(const struct jt_books *books, struct jt_payer *payer, struct tree_node *start)
{
    g_autofree struct ranked_grant *ranked = NULL;
    int64_t distance = 0;
    for (struct tree_node *node = start; node && node->seen_from != start; node = node->parent) {
        node->seen_from = start;
        for (size_t i = 0; i < node->grant_count; i++)
            *JT_PUSH(ranked, payer->count) =
                (struct ranked_grant){ &books->grants[node->first_grant + i], distance };
        distance++;
    }
    JT_SORT(ranked, payer->count, compare_ranks);
    payer->grants = jt_alloc(payer->count, sizeof(struct jt_grant *));
    for (size_t i = 0; ranked && i < payer->count; i++)
        payer->grants[i] = ranked[i].grant;
}

static void link_payers(struct jt_books *books, struct tree_node *nodes)
{
    for (size_t p = 0; p < books->payer_count; p++)
        g_hash_table_insert(books->use->payers, books->payers[p].account, &books->payers[p]);
    for (size_t p = 0; p < books->payer_count; p++) {
        const struct jt_payer *parent = nodes[p].parent_name ? jt_books_payer(books, nodes[p].parent_name) : NULL;
        nodes[p].parent = parent ? &nodes[parent - books->payers] : NULL;
        free(nodes[p].parent_name);
    }
    for (size_t p = 0; p < books->payer_count; p++)
        list_grants(books, &books->payers[p], &nodes[p]);
}

static int read_payers(struct jt_books *books, struct jt_books_terms terms, struct jt_error *err)
{
    g_autoptr(jt_result) result =
        jt_db_query(books->use->db, jt_sql_read_payers, JT_PARAMS(terms.account, terms.as_of, books->unit));
    g_autofree struct tree_node *nodes = NULL;
    size_t count = 0;
    struct payer_row row;
    while (jt_result_next(result, JT_PIECES(payer_fields), &row)) {
        if (!nodes || !jt_text_equal(row.account, books->payers[count - 1].account)) {
            JT_PUSH(books->payers, books->payer_count)->account = g_steal_pointer(&row.account);
            *JT_PUSH(nodes, count) =
                (struct tree_node){ g_steal_pointer(&row.parent), .first_grant = books->grant_count };
        }
        if (jt_known(row.id)) {
            *JT_PUSH(books->grants, books->grant_count) =
                (struct jt_grant){ row.id, row.from_day, row.to_day, books->payers[count - 1].account,
                                   row.amount_us };
            nodes[count - 1].grant_count++;
        }
        jt_fields_free(payer_fields, &row);
    }
    if (nodes)
        link_payers(books, nodes);
    return jt_result_end(result, err);
}

static int compare_latest_start_first(const void *a, const void *b)
{
    return jt_compare(((const struct jt_grant *)b)->from, ((const struct jt_grant *)a)->from);
}

/* The latest day, up to `day`, that no grant spans. Earlier use cannot affect a grant that holds from then on. */
static int64_t first_day_that_matters(const struct jt_books *books, int64_t day)
{
    g_autofree struct jt_grant *grants = g_memdup2(books->grants, books->grant_count * sizeof *grants);
    JT_SORT(grants, books->grant_count, compare_latest_start_first);
    if (!jt_known(day))
        return grants[books->grant_count - 1].from;
    for (size_t g = 0; g < books->grant_count; g++)
        if (jt_grant_holds(&grants[g], day))
            day = grants[g].from;
    return day;
}

static void name_accounts(struct jt_books *books)
{
    if (books->payer_count > NAMED_ACCOUNTS_MAX)
        return;
    for (size_t p = 0; p < books->payer_count; p++)
        if (strchr(books->payers[p].account, '\n'))
            return;
    for (size_t p = 0; p < books->payer_count; p++)
        jt_buffer_printf(&books->use->accounts, "%s%s", p ? "\n" : "", books->payers[p].account);
}

static void read_row(struct jt_use_reader *use)
{
    jt_fields_free(month_fields, &use->next);
    use->next = (struct month_row){ 0 };
    jt_result_next(use->result, JT_PIECES(month_fields), &use->next);
}

static void start_reading(struct jt_use_reader *use, const char *sql, struct jt_params params)
{
    g_clear_pointer(&use->result, jt_result_free);
    use->result = jt_db_query(use->db, sql, params);
    use->day = use->month + MONTH_DAYS;
    read_row(use);
}

static int start_finished_use(struct jt_books *books, struct jt_books_terms terms, struct jt_error *err)
{
    struct jt_use_reader *use = books->use;
    const char *sql = "SELECT json_build_object('today', (now() AT TIME ZONE timezone)::date - '1970-01-01', "
                      "'rolled_up_to', rolled_up_to::text) FROM site, balance_state";
    json_auto_t *state = jt_db_row(use->db, sql, JT_NO_PARAMS, err);
    if (!state)
        return -1;
    books->today = jt_row_number(state, "today");
    int64_t since = first_day_that_matters(books, MIN(terms.from, books->today));
    since = CLAMP(since, -1, books->today - JT_BURN_DAYS); /* no run is older than 1970 */
    use->since = jt_time_format(since * JT_DAY);
    use->amounts = jt_alloc(MONTH_DAYS * books->payer_count, sizeof *use->amounts);
    name_accounts(books);
    start_reading(use, jt_sql_read_finished_use,
                  JT_PARAMS(use->accounts.data, terms.as_of, books->unit, use->since.text,
                            jt_row_text(state, "rolled_up_to")));
    return 0;
}

struct jt_books *jt_books_open(struct jt_db *db, struct jt_books_terms terms, struct jt_error *err)
{
    g_autoptr(jt_books) books = jt_alloc(1, sizeof *books);
    books->unit = jt_grant_units[terms.unit];
    books->use = jt_alloc(1, sizeof *books->use);
    books->use->db = db;
    books->use->payers = g_hash_table_new(g_str_hash, g_str_equal);
    if (read_payers(books, terms, err) < 0)
        return NULL;
    if (books->grant_count && start_finished_use(books, terms, err) < 0)
        return NULL;
    return g_steal_pointer(&books);
}

void jt_books_close(struct jt_books *books)
{
    struct jt_use_reader *use = books->use;
    g_clear_pointer(&use->result, jt_result_free);
    g_hash_table_destroy(use->payers);
    jt_buffer_free(&use->accounts);
    jt_fields_free(month_fields, &use->next);
    free(use->amounts);
    free(use);
    for (size_t p = 0; p < books->payer_count; p++) {
        free(books->payers[p].account);
        free(books->payers[p].grants);
    }
    free(books->payers);
    free(books->grants);
    free(books);
}

static void add_amounts(const struct jt_books *books, const struct jt_payer *payer, const char *days)
{
    for (const char *item = days; item; item = strchr(item + 1, ' ')) {
        char *colon;
        size_t day = strtoul(item, &colon, 10) - 1;
        if (day < MONTH_DAYS && *colon == ':')
            books->use->amounts[day * books->payer_count + (size_t)(payer - books->payers)] +=
                jt_sum_parse(colon + 1);
    }
}

static void read_month(struct jt_books *books)
{
    struct jt_use_reader *use = books->use;
    use->month = use->next.month;
    use->day = use->month;
    for (; use->next.account && use->next.month == use->month; read_row(use)) {
        const struct jt_payer *payer = jt_books_payer(books, use->next.account);
        if (payer)
            add_amounts(books, payer, use->next.days);
    }
}

static void draw_day(struct jt_books *books)
{
    struct jt_use_reader *use = books->use;
    jt_sum *amounts = &use->amounts[(size_t)(use->day - use->month) * books->payer_count];
    bool is_recent = use->day >= books->today - JT_BURN_DAYS && use->day < books->today;
    for (size_t p = 0; p < books->payer_count; p++) {
        if (!amounts[p])
            continue;
        jt_payer_draw(&books->payers[p], use->day, amounts[p], use->running);
        if (is_recent)
            books->payers[p].recent += amounts[p];
        amounts[p] = 0;
    }
    use->day++;
}

int jt_books_draw_until(struct jt_books *books, int64_t end, struct jt_error *err)
{
    struct jt_use_reader *use = books->use;
    if (!use->result)
        return 0;
    while (true) {
        while (use->day < MIN(end, use->month + MONTH_DAYS))
            draw_day(books);
        if (!use->next.account)
            return jt_result_end(use->result, err);
        if (use->next.month >= end)
            return 0;
        read_month(books);
    }
}

int jt_books_draw_all(struct jt_books *books, struct jt_error *err)
{
    struct jt_use_reader *use = books->use;
    if (!use->result)
        return 0;
    if (jt_books_draw_until(books, INT64_MAX, err) < 0)
        return -1;
    use->running = true;
    start_reading(use, jt_sql_read_running_use, JT_PARAMS(use->accounts.data, books->unit, use->since.text));
    return jt_books_draw_until(books, INT64_MAX, err);
}
