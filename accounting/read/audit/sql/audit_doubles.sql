-- The charged and the open runs of each raw id that has several, on any clusters. Those of one raw id come together.
-- Every name of a cluster is doubted here, since a cluster may have been renamed.
SELECT raw_id, cluster, job_id, source, "user", account, partition, qos, state, submitted_at, started_at, ended_at,
       elapsed_ms, hosts, nodes, cpus, gpus, charged_us, true AS cluster_assumed
FROM run r
WHERE raw_id IN (SELECT raw_id FROM run WHERE owner = '' GROUP BY raw_id HAVING count(*) > 1)
  AND owner = '' AND (booked AND charged_us > 0 OR ended_at IS NULL AND source <> 'collector')
  AND NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (r.cluster, r.raw_id, r.owner))
ORDER BY raw_id, cluster, ordinal
