-- $1: job keys, as JSON.
WITH k AS (
    SELECT * FROM json_populate_recordset(NULL::unsettled, $1::json)
), nodes AS (
    DELETE FROM run_nodes t USING k WHERE (t.raw_id, t.cluster, t.owner) = (k.raw_id, k.cluster, k.owner)
), days AS (
    DELETE FROM run_day t USING k WHERE (t.raw_id, t.cluster, t.owner) = (k.raw_id, k.cluster, k.owner)
)
DELETE FROM run t USING k WHERE (t.raw_id, t.cluster, t.owner) = (k.raw_id, k.cluster, k.owner)
