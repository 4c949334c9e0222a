-- $1: an account. Gives its cached balances, and how far the cache lags. No row if the cache is of no use.
SELECT json_build_object(
    'complete', complete, 'lag_us', json_build_object('charged_hours', charged_us::text, 'gpu_hours', gpu_us::text),
    'balances', ARRAY(SELECT figures FROM balance WHERE account = $1 ORDER BY unit))
FROM balance_lag WHERE usable
