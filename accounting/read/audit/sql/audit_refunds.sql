-- Runs for which a payer has got back more than it is now charged.
SELECT json_build_object('cluster', cluster, 'started_at', started_at, 'user', "user", 'account', account,
                         'net_us', sum(charged_us),
                         'job_id', coalesce((SELECT min(job_id) FROM run r WHERE (r.raw_id, r.cluster, r.owner)
                                             = (l.raw_id, l.cluster, l.owner)), raw_id))
FROM (SELECT cluster, raw_id, owner FROM refund EXCEPT SELECT cluster, raw_id, owner FROM unsettled) k
JOIN ledger l USING (cluster, raw_id, owner)
GROUP BY cluster, raw_id, owner, l.cluster, l.raw_id, l.owner, started_at, "user", account
HAVING sum(charged_us) < 0
ORDER BY cluster, started_at, raw_id
