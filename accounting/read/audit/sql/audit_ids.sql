-- $1: clusters and raw ids, as JSON. Gives for each, in order, its stored runs in the order of their start. If changes
-- or corrections have altered those, it also gives the id's stored records.
-- A run's hash is that of audit_expected.sql.
SELECT json_build_object(
    'records', (SELECT json_agg(said) FROM statement s WHERE (s.cluster, s.raw_id) = (d.cluster, d.raw_id)
                HAVING bool_or(said::jsonb ? 'event')),
    'pending', EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (d.cluster, d.raw_id, '') OFFSET 0),
    'runs', (SELECT json_agg(run) FROM (
        SELECT hashtextextended(concat_ws(' ', cluster, raw_id, ordinal), 0) AS hash,
               provisional, charged_us, "user", account, partition, qos, reservation, constraints, state, submitted_at,
               started_at, ended_at, elapsed_ms, hosts, nodes, cpus, gpus, gpu_types, gres, memory_bytes
        FROM run r WHERE (r.raw_id, r.cluster, r.owner) = (d.raw_id, d.cluster, '')
        ORDER BY started_at, ordinal) run))
FROM ROWS FROM (json_to_recordset($1::json) AS (cluster text, raw_id text)) WITH ORDINALITY AS d (cluster, raw_id, place)
ORDER BY place
