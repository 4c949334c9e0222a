-- $1: job keys, as JSON. Like read_records.sql for each key in turn, with the key's place in the list, from 0.
SELECT (SELECT string_agg(record, ''::bytea ORDER BY at) FROM node_record WHERE observation_id = o.id) AS records,
       place - 1 AS place
FROM ROWS FROM (json_to_recordset($1::json) AS (cluster text, raw_id text, owner text))
         WITH ORDINALITY AS k (cluster, raw_id, owner, place),
     LATERAL (SELECT id FROM observation o
              WHERE (o.cluster, o.raw_id, o.owner) = (k.cluster, k.raw_id, k.owner) OFFSET 0) o
ORDER BY k.place
