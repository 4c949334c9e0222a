-- $1 to $3: job keys. The ends of links that are their runs, each with its key's place in the list, from 0.
-- One plan fits all values.
SELECT place - 1 AS place, ends.*
FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY AS k (cluster, raw_id, owner, place),
     LATERAL (SELECT started_at, false AS is_next FROM chain_link l WHERE (l.raw_id, l.cluster) = (k.raw_id, k.cluster)
              UNION ALL
              SELECT next_started_at, true FROM chain_link l WHERE (l.next_raw_id, l.cluster) = (k.raw_id, k.cluster)
              OFFSET 0) ends
WHERE k.owner = ''
