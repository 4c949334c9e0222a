-- $1: records, as JSON. A new event is settled at once. A new chunk waits a twentieth of its job's age, since
-- settling reads all of a job's samples.
WITH given AS (
    SELECT o.id, r.at, r.checksum, decode(r.record, 'base64') AS record, r.is_event
    FROM json_to_recordset($1::json) AS r (cluster text, raw_id text, owner text, host text, token bigint,
                                           at timestamptz, checksum integer, record text, is_event boolean)
    JOIN observation o USING (cluster, raw_id, owner, host, token)
), new_chunks AS (
    INSERT INTO chunk SELECT id, at, checksum, record FROM given WHERE NOT is_event ORDER BY 1, 2, 3
    ON CONFLICT DO NOTHING RETURNING observation_id, false AS urgent
), new_events AS (
    INSERT INTO event SELECT id, at, checksum, record FROM given WHERE is_event ORDER BY 1, 2, 3
    ON CONFLICT DO NOTHING RETURNING observation_id, true AS urgent
)
INSERT INTO unsettled
SELECT cluster, raw_id, owner,
       min(CASE WHEN urgent THEN now() ELSE now() + least((now() - stored_at) / 20, interval '15 minutes') END)
FROM (TABLE new_chunks UNION TABLE new_events) new JOIN observation o ON o.id = new.observation_id
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
-- Not DO NOTHING: this locks the row, so nobody settles the key before these records can be seen.
ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET due_at = excluded.due_at WHERE excluded.due_at < unsettled.due_at
