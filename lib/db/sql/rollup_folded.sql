-- The rows that have been folded, as one change from nothing.
WITH change AS NOT MATERIALIZED (
    SELECT 1 AS sign, *
    FROM (SELECT false AS removed, * FROM {source} UNION ALL SELECT true, * FROM {source}_removed) ever
    WHERE {condition} AND batch NOT IN (SELECT id FROM pending_batch)
)
