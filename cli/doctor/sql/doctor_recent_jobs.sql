-- $1: how far to look back. One row for each host, with its ten latest jobs, newest first: how long after the node's
-- time their first record was stored, their last event, and the scheduler's run. Users write the records of self
-- runs, so those prove nothing about a host.
SELECT json_build_object('cluster', o.cluster, 'host', host, 'jobs', json_agg(json_build_object(
    'stored_at', stored_at, 'delay_ms', (extract(epoch FROM stored_at - first.at) * 1000)::bigint,
    'event', (SELECT encode(record, 'base64') FROM event WHERE observation_id = o.id ORDER BY at DESC LIMIT 1),
    'run', (SELECT to_json(held)
            FROM (SELECT cluster, nodes, cpus, gpu_types, account, partition, qos, reservation, constraints
                  FROM run r
                  WHERE (r.cluster, r.raw_id, r.owner) = (o.cluster, o.raw_id, '') AND source <> 'collector'
                    AND first.at BETWEEN started_at - interval '30 s' AND coalesce(ended_at + interval '30 s', 'infinity')
                  ORDER BY started_at DESC LIMIT 1) held)) ORDER BY o.id DESC))
FROM (SELECT *, row_number() OVER (PARTITION BY cluster, host ORDER BY id DESC) AS age
      FROM (SELECT * FROM observation ORDER BY id DESC LIMIT 500000) latest -- no index knows stored_at
      WHERE owner = '' AND stored_at > now() - $1::interval) o,
     LATERAL (SELECT at FROM event WHERE observation_id = o.id ORDER BY at LIMIT 1) first
WHERE age <= 10
GROUP BY o.cluster, host ORDER BY o.cluster, host
