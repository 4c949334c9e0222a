-- $1 to $3: job keys. Like read_records.sql for each key in turn, with the key's place in the list, from 0. At most $4
-- rows come, and they are empty after $5 bytes. With $6 false, only events are read.
-- One plan fits all values.
SELECT CASE WHEN sum(length(record)) OVER (ORDER BY place ROWS UNBOUNDED PRECEDING) - length(record) <= $5::bigint
            THEN record END AS record,
       place - 1 AS place
FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY AS k (cluster, raw_id, owner, place),
     -- OFFSET 0 keeps these as loops, so that no row is read before its turn, or after the limit.
     LATERAL (SELECT id FROM observation o
              WHERE (o.cluster, o.raw_id, o.owner) = (k.cluster, k.raw_id, k.owner) OFFSET 0) o,
     LATERAL (SELECT record FROM node_record WHERE observation_id = o.id AND $6::boolean
              UNION ALL SELECT record FROM event WHERE observation_id = o.id AND NOT $6 OFFSET 0) r
ORDER BY k.place LIMIT $4::bigint
