-- Which owners have anything for claim_unsettled.sql, and whether the other claims would find anything. The recursion
-- skips from owner to owner in the index, so one owner's many keys cost nothing.
WITH RECURSIVE waiting AS NOT MATERIALIZED (
    SELECT owner, due_at FROM unsettled WHERE attempts = 0 AND due_at < 'infinity'
), earliest AS (
    (SELECT * FROM waiting ORDER BY owner, due_at LIMIT 1)
    UNION ALL
    SELECT next.* FROM earliest e, LATERAL (SELECT * FROM waiting WHERE owner > e.owner ORDER BY owner, due_at LIMIT 1) next
)
SELECT json_build_object('owners', ARRAY(SELECT owner FROM earliest WHERE due_at <= now()),
                         'refresh', (SELECT min(refresh_at) FROM unsettled) <= now(),
                         'history', (SELECT max(due_at) FROM unsettled) = 'infinity',
                         'isolated', (SELECT max(attempts) FROM unsettled WHERE attempts > 0) IS NOT NULL)
