-- A run that is stored without its raw id counts again once no record with the raw id and those times is left.
WITH removed AS (
    DELETE FROM statement c
    WHERE raw_id ~ '[_+]' AND said->>'event' = 'raw_id'
      AND NOT EXISTS (SELECT FROM statement s
                      WHERE (s.raw_id, s.cluster) = (c.said->>'reason', c.cluster) AND s.said->>'event' IS NULL
                        AND s.said->>'started_at' = c.said->>'started_at' AND s.said->>'ended_at' = c.said->>'ended_at')
    RETURNING cluster, raw_id
)
INSERT INTO unsettled (cluster, raw_id, owner, due_at) SELECT DISTINCT cluster, raw_id, '', now() FROM removed
ORDER BY 1, 2
ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET due_at = least(unsettled.due_at, excluded.due_at)
