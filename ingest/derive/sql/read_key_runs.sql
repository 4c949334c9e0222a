-- $1 to $3: job keys. Their runs with their nodes, each with its key's place in the list, from 0.
SELECT place - 1 AS place, r.*, by_node
FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY AS k (cluster, raw_id, owner, place)
JOIN run r USING (raw_id, cluster, owner)
LEFT JOIN run_nodes USING (raw_id, cluster, owner, ordinal)
ORDER BY k.place
