-- The files rollup_*.sql are templates, which rollup.c fills in and puts together.
-- The rows of the source that the rollups do not have yet, and those that they still have but the source has not.
WITH change AS NOT MATERIALIZED (
    SELECT 1 AS sign, false AS removed, * FROM {source}
    WHERE {condition} AND batch = ANY (ARRAY(SELECT id FROM pending_batch WHERE source = '{source}'))
    UNION ALL
    SELECT -1, true, * FROM {source}_removed WHERE batch NOT IN (SELECT id FROM pending_batch)
)
