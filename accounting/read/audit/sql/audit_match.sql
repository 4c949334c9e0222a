-- $1: a dump's records, as JSON. Gives for each, in order, the nearest stored run of its id and whether that is the
-- same run. It is the same if it has the same start, or overlaps the record and has no other submit time. If changes
-- or corrections have altered the id's runs, it also gives the id's stored records and the runs that the record
-- overlaps.
-- A run's hash is that of audit_expected.sql.
SELECT json_build_object(
    'changed', (SELECT json_build_object(
                    'records', json_agg(said::jsonb),
                    'runs', (SELECT json_agg(json_build_object(
                                 'hash', hashtextextended(concat_ws(' ', cluster, raw_id, ordinal), 0)))
                             FROM run r WHERE (r.raw_id, r.cluster, r.owner) = (d.raw_id, d.cluster, '')
                               AND r.started_at <= coalesce(d.ended_at, d.started_at) AND r.ended_at >= d.started_at))
                FROM statement s WHERE (s.cluster, s.raw_id) = (d.cluster, d.raw_id)
                HAVING bool_or(said::jsonb ? 'event')),
    'pending', EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (d.cluster, d.raw_id, '') OFFSET 0),
    'nearest', (SELECT to_json(nearest) FROM (
        SELECT r.started_at = d.started_at
                   OR (coalesce(r.submitted_at = d.submitted_at, true) AND r.started_at < coalesce(d.ended_at, 'infinity')
                       AND d.started_at < coalesce(r.ended_at, 'infinity')) AS same,
               hashtextextended(concat_ws(' ', cluster, raw_id, ordinal), 0) AS hash,
               provisional, charged_us, "user", account, partition, qos, reservation, constraints, state, submitted_at,
               started_at, ended_at, elapsed_ms, hosts, nodes, cpus, gpus, gpu_types, memory_bytes
        FROM run r WHERE (r.raw_id, r.cluster, r.owner) = (d.raw_id, d.cluster, '')
        ORDER BY same DESC, abs(extract(epoch FROM r.started_at - d.started_at)),
                 r.submitted_at IS DISTINCT FROM d.submitted_at, ordinal
        LIMIT 1) nearest))
FROM ROWS FROM (json_to_recordset($1::json) AS (cluster text, raw_id text, submitted_at timestamptz,
                                                started_at timestamptz, ended_at timestamptz))
     WITH ORDINALITY AS d (cluster, raw_id, submitted_at, started_at, ended_at, place)
ORDER BY place
