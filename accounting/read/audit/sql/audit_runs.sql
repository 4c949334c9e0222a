-- The runs of the job keys of audit_keys.sql, in the same order.
SELECT * FROM run r LEFT JOIN run_nodes USING (raw_id, cluster, owner, ordinal)
WHERE NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (r.cluster, r.raw_id, r.owner))
ORDER BY cluster, raw_id, owner, ordinal
