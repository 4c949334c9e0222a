-- A few hosts of job keys with a segment that has been in full detail for $1 ms, and when the keys' runs started.
SELECT json_build_object(
    'cluster', cluster, 'raw_id', raw_id, 'owner', owner, 'host', host,
    'starts', (SELECT json_agg(started_at) FROM run r
               WHERE (r.raw_id, r.cluster, r.owner) = (k.raw_id, k.cluster, k.owner)))
FROM (SELECT DISTINCT cluster, raw_id, owner, host FROM observation
      WHERE id = ANY (ARRAY(SELECT observation_id FROM segment
                            WHERE detailed_since <= now() - $1::bigint * interval '1 ms'
                            ORDER BY detailed_since LIMIT 32))) k
