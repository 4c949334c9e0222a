-- $1 to $3: job keys. With each key's place in the list, from 0: its scheduler records, and a row of NULLs if a node
-- saw it.
-- One plan fits all values.
SELECT place - 1 AS place, facts.*
FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY AS k (cluster, raw_id, owner, place),
     LATERAL (SELECT digest, said, only_imported, xmin::text::bigint AS version FROM statement s
              WHERE k.owner = '' AND (s.raw_id, s.cluster) = (k.raw_id, k.cluster)
              UNION ALL
              (SELECT NULL, NULL, NULL, NULL FROM observation o
               WHERE (o.cluster, o.raw_id, o.owner) = (k.cluster, k.raw_id, k.owner) LIMIT 1)) facts
