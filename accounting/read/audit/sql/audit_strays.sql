-- Hosts that sent samples of a job and are in none of its runs. A run that names no hosts takes samples from any.
SELECT json_build_object('cluster', cluster, 'job_id', raw_id, 'host', host)
FROM (SELECT cluster, raw_id, owner, host FROM observation WHERE owner = ''
      EXCEPT SELECT cluster, raw_id, owner, node->>'host' FROM run_nodes, json_array_elements(by_node) node
             WHERE (cluster, raw_id, owner) IN (SELECT cluster, raw_id, owner FROM observation)) r
WHERE NOT EXISTS (SELECT FROM run n
                  WHERE (n.raw_id, n.cluster, n.owner) = (r.raw_id, r.cluster, r.owner)
                    AND (n.hosts IS NULL OR n.set_aside IS NOT NULL))
  AND NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (r.cluster, r.raw_id, r.owner))
ORDER BY cluster, raw_id, host
