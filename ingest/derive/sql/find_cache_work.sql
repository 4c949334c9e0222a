-- Whether the cache of balances lags, whether its share of the time allows an update, and whether any account with a
-- grant has had accounts beneath it.
SELECT json_build_object(
    'lags', NOT complete OR (cached_for IS NOT NULL AND NOT usable), 'has_time', cache_again_at <= now(),
    'shared', EXISTS (SELECT FROM valid_grants(NULL) g JOIN account_change c ON c.name = g.account AND role = 'parent'))
FROM balance_state, balance_lag
