-- $1: for each job key with new records, one of its observations. $2: what came: 0 samples, 1 an event, 2 an end.
-- A job is derived at once when it starts or ends. Other news waits for a twentieth of the job's age, because deriving
-- reads all of its samples.
-- One plan fits all values.
INSERT INTO unsettled (cluster, raw_id, owner, due_at, refresh_at)
SELECT cluster, raw_id, owner,
       now() + CASE WHEN news = 2 OR (news = 1 AND stored_at > now() - interval '1 minute') THEN interval '0'
                    ELSE interval '1 hour' END,
       now() + least((now() - stored_at) / 20, interval '15 minutes')
FROM unnest($1::bigint[], $2::integer[]) AS given (id, news),
     LATERAL (SELECT cluster, raw_id, owner, stored_at FROM observation o WHERE o.id = given.id OFFSET 0) o
ORDER BY 1, 2, 3
-- Not DO NOTHING: this locks the row, so nobody derives the key before these records can be seen.
ON CONFLICT (cluster, raw_id, owner) DO UPDATE
SET due_at = least(unsettled.due_at, excluded.due_at), refresh_at = coalesce(unsettled.refresh_at, excluded.refresh_at)
WHERE excluded.due_at < unsettled.due_at OR unsettled.refresh_at IS NULL
