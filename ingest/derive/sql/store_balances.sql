-- $1: all of today's balances, as JSON; none if they are not to be cached.
WITH stored AS (
    INSERT INTO balance SELECT figures->>'account', figures->>'unit', figures FROM json_array_elements($1::json) figures
    RETURNING 1
)
UPDATE balance_state SET cached_for = (SELECT (now() AT TIME ZONE timezone)::date FROM site WHERE EXISTS (TABLE stored))
