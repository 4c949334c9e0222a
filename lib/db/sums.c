#include "lib/db/sums.h"

#define SUM(name, value) { #name, value },
static const struct jt_rollup_sum usage_sums[] = { JT_USAGE_SUMS(SUM){ 0 } };

static const struct jt_rollup usage_levels[] = {
    { "usage_day", JT_SPAN_DAY, { "cluster", "partition", "class", "state" } },
    { "usage_user_year", JT_SPAN_YEAR, { "user", "account", "cluster" } },
    { "usage_user_month", JT_SPAN_MONTH, { "user", "account", "cluster" } },
    { "usage_month", JT_SPAN_MONTH, { "user", "account", "cluster", "partition", "class", "state" } },
    { 0 },
};

const struct jt_rollups jt_booked_usage = {
    .source = "run_day",
    .condition = "booked",
    .sums = usage_sums,
    .maximum = "wait_ms",
    .levels = usage_levels,
    .what = "sums of usage",
    .charge = "charged_us",
};

const struct jt_rollups jt_running_usage = {
    .source = "run_day",
    .condition = "provisional AND NOT booked",
    .sums = usage_sums,
    .maximum = "wait_ms",
};

const struct jt_rollups *const jt_all_rollups[] = { &jt_booked_usage, NULL };
