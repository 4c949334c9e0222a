-- $1, $2: the viewer. $3: a time. $4: raw ids, or NULL for all. The runs that started before that time and still go
-- on, with each host's last record. Clusters without collectors are left out. Where that record is older than $3, the
-- last chunk and event come too: only they tell the time of the last sample, and whether the job has left the host.
SELECT json_build_object(
    'cluster', cluster, 'raw_id', raw_id, 'owner', owner, 'ordinal', ordinal, 'job_since', job_since,
    'job_id', job_id, 'hosts', hosts, 'start', started_at, 'read_until', (SELECT read_until FROM intake),
    'heard', (SELECT json_object_agg(host, CASE WHEN at >= $3::timestamptz THEN json_build_object('at', at)
                  ELSE json_build_object(
                      'at', at,
                      'chunk', (SELECT encode(record, 'base64') FROM chunk WHERE observation_id = latest.id
                                ORDER BY at DESC LIMIT 1),
                      'event', (SELECT encode(record, 'base64') FROM event WHERE observation_id = latest.id
                                ORDER BY at DESC LIMIT 1)) END)
              FROM (SELECT DISTINCT ON (host) host, id,
                           greatest((SELECT max(at) FROM chunk WHERE observation_id = o.id),
                                    (SELECT max(at) FROM event WHERE observation_id = o.id),
                                    (SELECT max(last_at) FROM segment WHERE observation_id = o.id)) AS at
                    FROM observation o WHERE (o.cluster, o.raw_id, o.owner) = (r.cluster, r.raw_id, r.owner)
                    ORDER BY host, at DESC NULLS LAST) latest))
FROM visible_runs($1, $2) r
WHERE ended_at IS NULL AND hosts IS NOT NULL AND started_at < $3 AND ($4::text[] IS NULL OR raw_id = ANY ($4))
  AND (SELECT true FROM observation o WHERE o.cluster = r.cluster AND o.owner = r.owner ORDER BY raw_id LIMIT 1)
ORDER BY started_at, raw_id
