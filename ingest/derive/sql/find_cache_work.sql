-- $1: how many ms the limit on time saves up. Gives whether the cache of balances lags, whether the limit allows an
-- update, and whether any account with a grant has had accounts beneath it. Saved time is kept for a cache that is of
-- no use, so that a new grant or a new day does not slow the checks down.
SELECT json_build_object(
    'lags', NOT complete OR (cached_for IS NOT NULL AND NOT usable),
    'has_time', cache_again_at <= now() - usable::integer * $1::integer * interval '1 ms',
    'shared', EXISTS (SELECT FROM valid_grants(NULL) g JOIN account_change c ON c.name = g.account AND role = 'parent'))
FROM balance_state, balance_lag
