-- $1: job keys, as JSON. One row for each, with its statements and whether any node saw it.
SELECT json_build_object(
    'cluster', k.cluster, 'raw_id', k.raw_id, 'owner', k.owner,
    'statements', (SELECT json_agg(said) FROM statement s
                   WHERE k.owner = '' AND (s.cluster, s.raw_id) = (k.cluster, k.raw_id)),
    'observed', EXISTS (SELECT FROM observation o
                        WHERE (o.cluster, o.raw_id, o.owner) = (k.cluster, k.raw_id, k.owner) OFFSET 0))
FROM json_populate_recordset(NULL::unsettled, $1::json) k
