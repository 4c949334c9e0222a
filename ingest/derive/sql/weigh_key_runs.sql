-- $1 to $3: job keys. For each in turn, about how many bytes its runs and their days take when they are read. Large
-- values and long lists of runs are not read to the end, so that this stays cheap.
SELECT (SELECT coalesce(sum(bytes), 0)::bigint FROM (
            SELECT 2048 + 768 * least(coalesce(elapsed_ms, 0) / 86400000, 3661)
                   + CASE WHEN stored > 32768 THEN 32::bigint * stored
                          ELSE octet_length(concat(by_node, detail, name)) END AS bytes
            FROM run r LEFT JOIN run_nodes USING (raw_id, cluster, owner, ordinal),
                 LATERAL (SELECT coalesce(pg_column_size(by_node), 0) + coalesce(pg_column_size(detail), 0)) s (stored)
            WHERE (r.raw_id, r.cluster, r.owner) = (k.raw_id, k.cluster, k.owner) LIMIT 512) runs)
FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY AS k (cluster, raw_id, owner, place)
ORDER BY k.place
