-- $1: statements, as JSON. Every different finished one is kept. Of a source's open ones about a run, only the
-- furthest is, whatever order they come in.
WITH given AS (
    SELECT said->>'cluster' AS cluster, said->>'raw_id' AS raw_id, said,
           encode(substr(sha256(convert_to(
               CASE WHEN said ? 'ended_at' THEN said
                    ELSE jsonb_build_array(said->'source', said->'started_at', said->'submitted_at') END::text,
               'UTF8')), 1, 16), 'hex')::uuid AS digest
    FROM jsonb_array_elements($1::jsonb) AS said
), new AS (
    INSERT INTO statement AS old (cluster, raw_id, digest, said)
    SELECT DISTINCT ON (1, 2, 3) cluster, raw_id, digest, said FROM given
    ORDER BY 1, 2, 3, said->'elapsed_ms' DESC, said DESC
    ON CONFLICT (cluster, raw_id, digest) DO UPDATE SET said = excluded.said
        WHERE (excluded.said->'elapsed_ms', excluded.said) > (old.said->'elapsed_ms', old.said)
    RETURNING cluster, raw_id, xmax = 0 AS first_word, (said->'elapsed_ms')::bigint AS elapsed_ms
)
INSERT INTO unsettled
SELECT cluster, raw_id, '',
       min(CASE WHEN first_word THEN now()
                ELSE now() + least(elapsed_ms * interval '1 ms' / 20, interval '15 minutes') END)
FROM new GROUP BY 1, 2 ORDER BY 1, 2
ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET due_at = excluded.due_at WHERE excluded.due_at < unsettled.due_at
