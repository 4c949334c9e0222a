-- $1: job keys, as JSON. One row for each, in that order, with its scheduler records and whether any node saw it.
SELECT json_build_object(
    'cluster', k.cluster, 'raw_id', k.raw_id, 'owner', k.owner,
    'records', (SELECT json_agg(said) FROM statement s
                   WHERE k.owner = '' AND (s.cluster, s.raw_id) = (k.cluster, k.raw_id)),
    'observed', EXISTS (SELECT FROM observation o
                        WHERE (o.cluster, o.raw_id, o.owner) = (k.cluster, k.raw_id, k.owner) OFFSET 0))
FROM ROWS FROM (json_to_recordset($1::json) AS (cluster text, raw_id text, owner text))
    WITH ORDINALITY AS k (cluster, raw_id, owner, place)
ORDER BY place
