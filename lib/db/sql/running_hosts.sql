-- $1: a time. The scheduler's runs that started before it and still go on, with each host's last sample. Clusters
-- without collectors are left out.
SELECT json_build_object(
    'cluster', cluster, 'job_id', job_id, 'hosts', hosts,
    'heard', (SELECT json_object_agg(host, at)
              FROM (SELECT host, max(greatest((SELECT max(at) FROM chunk WHERE observation_id = o.id),
                                              (SELECT max(last_at) FROM segment WHERE observation_id = o.id))) AS at
                    FROM observation o WHERE (o.cluster, o.raw_id, o.owner) = (r.cluster, r.raw_id, r.owner)
                    GROUP BY host) latest))
FROM run r
WHERE ended_at IS NULL AND owner = '' AND hosts IS NOT NULL AND started_at < $1::timestamptz
  AND (SELECT true FROM observation o WHERE o.cluster = r.cluster AND o.owner = '' ORDER BY raw_id LIMIT 1)
ORDER BY started_at, raw_id
