-- $1 to $3: job keys. Like read_records.sql for each key in turn, with the key's place in the list, from 0.
-- One plan fits all values.
SELECT (SELECT string_agg(record, ''::bytea ORDER BY at) FROM node_record WHERE observation_id = o.id) AS records,
       place - 1 AS place
FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY AS k (cluster, raw_id, owner, place)
JOIN observation o USING (cluster, raw_id, owner)
ORDER BY k.place
