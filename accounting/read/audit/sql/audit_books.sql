-- One row for each settled job key that any table knows, with all that the tables hold of it.
SELECT json_build_object(
    'cluster', k.cluster, 'raw_id', k.raw_id,
    'statements', (SELECT json_agg(said) FROM statement s
                   WHERE k.owner = '' AND (s.cluster, s.raw_id) = (k.cluster, k.raw_id)),
    'runs', (SELECT json_agg(json_build_object('run', r, 'by_node', n.by_node) ORDER BY r.ordinal)
             FROM run r LEFT JOIN run_nodes n USING (raw_id, cluster, owner, ordinal)
             WHERE (r.raw_id, r.cluster, r.owner) = (k.raw_id, k.cluster, k.owner)),
    'days', (SELECT json_agg(d ORDER BY d.ordinal, d.part, d.day) FROM run_day d
             WHERE (d.raw_id, d.cluster, d.owner) = (k.raw_id, k.cluster, k.owner)),
    'ledger', (SELECT json_agg(net)
               FROM (SELECT started_at, submitted_at, "user", account, partition, class, day, rate_version,
                            sum(charged_us) AS charged_us
                     FROM ledger l
                     WHERE (l.raw_id, l.cluster, l.owner) = (k.raw_id, k.cluster, k.owner) AND kind = 'usage'
                     GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 HAVING sum(charged_us) <> 0) net))
FROM (SELECT cluster, raw_id, owner FROM run
      UNION SELECT cluster, raw_id, '' FROM statement
      UNION SELECT cluster, raw_id, owner FROM run_day
      UNION SELECT cluster, raw_id, owner FROM ledger WHERE kind = 'usage'
      EXCEPT SELECT cluster, raw_id, owner FROM unsettled
      ORDER BY 1, 2, 3) k
