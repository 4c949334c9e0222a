-- $1: statements, as JSON. Every different finished one is kept. Of a source's open ones about a run, only the
-- furthest is, whatever order they come in. Returns how many runs are new, and how many known ones it told more of.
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
    RETURNING cluster, raw_id, xmax = 0 AS first_word, (said->'elapsed_ms')::bigint AS elapsed_ms,
              said->'started_at' AS start
), marked AS (
    INSERT INTO unsettled
    SELECT cluster, raw_id, '',
           min(CASE WHEN first_word THEN now()
                    ELSE now() + least(elapsed_ms * interval '1 ms' / 20, interval '15 minutes') END)
    FROM new GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET due_at = excluded.due_at WHERE excluded.due_at < unsettled.due_at
)
-- The table is read here as it was before this statement.
SELECT json_build_object('new', count(*) FILTER (WHERE NOT known), 'updated', count(*) FILTER (WHERE known))
FROM (SELECT EXISTS (SELECT FROM statement s WHERE (s.cluster, s.raw_id) = (n.cluster, n.raw_id)
                                               AND s.said->'started_at' = n.start OFFSET 0) AS known
      FROM (SELECT DISTINCT cluster, raw_id, start FROM new) n) runs
