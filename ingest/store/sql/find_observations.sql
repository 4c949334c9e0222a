-- $1: subjects, as JSON. Their ids, in that order.
SELECT (SELECT id FROM observation o
        WHERE (o.cluster, o.raw_id, o.owner, o.host, o.token) = (s.cluster, s.raw_id, s.owner, s.host, s.token))
FROM ROWS FROM (json_to_recordset($1::json) AS (cluster text, raw_id text, owner text, host text, token bigint))
    WITH ORDINALITY AS s (cluster, raw_id, owner, host, token, place)
ORDER BY place
