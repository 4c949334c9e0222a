-- $1: rows of the table statement, a line each, with tabs between the columns. Checked ids and compact JSON hold
-- neither tabs nor line breaks. Of the records with one digest, the one with the longest elapsed time is kept, in any
-- order of arrival. Returns how many runs are new, and how many known runs got another record; a change is no run.
-- Rows are stored in the order that loader.c uses, so that the two cannot deadlock.
WITH given AS (
    SELECT cluster, raw_id, digest, said::json
    FROM (SELECT c[1] COLLATE "C" AS cluster, c[2] COLLATE "C" AS raw_id, c[3]::bigint AS digest, c[4] AS said
          FROM unnest(string_to_array($1, E'\n')) line, string_to_array(line, E'\t') c) g
    WHERE NOT EXISTS (SELECT FROM statement s WHERE (s.cluster, s.raw_id, s.digest) = (g.cluster, g.raw_id, g.digest)
                                                AND s.said::text = g.said OFFSET 0)
), new AS (
    INSERT INTO statement AS old
    SELECT DISTINCT ON (raw_id, cluster, digest) * FROM given
    ORDER BY raw_id, cluster, digest, (said->>'elapsed_ms')::bigint DESC, said::text COLLATE "C" DESC
    ON CONFLICT (cluster, raw_id, digest) DO UPDATE SET said = excluded.said
        WHERE ((excluded.said->>'elapsed_ms')::bigint, excluded.said::text COLLATE "C") >
              ((old.said->>'elapsed_ms')::bigint, old.said::text COLLATE "C")
    RETURNING cluster, raw_id, said->>'started_at' AS start, said->>'event' AS event,
              -- News that a run still goes on can wait, as its samples do in mark_observed.sql.
              now() + CASE WHEN xmax = 0 THEN interval '0' ELSE interval '1 hour' END AS due_at,
              CASE WHEN xmax <> 0
                   THEN now() + least((said->>'elapsed_ms')::bigint * interval '1 ms' / 20, interval '15 minutes')
              END AS refresh_at
), marked AS (
    INSERT INTO unsettled (cluster, raw_id, owner, due_at, refresh_at)
    SELECT cluster, raw_id, '', min(due_at), min(refresh_at) FROM new GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (cluster, raw_id, owner) DO UPDATE
    SET due_at = least(unsettled.due_at, excluded.due_at),
        refresh_at = coalesce(unsettled.refresh_at, excluded.refresh_at)
    WHERE excluded.due_at < unsettled.due_at OR unsettled.refresh_at IS NULL
)
-- The table is read here as it was before this INSERT.
SELECT json_build_object('new', count(*) FILTER (WHERE NOT known), 'updated', count(*) FILTER (WHERE known))
FROM (SELECT EXISTS (SELECT FROM statement s WHERE (s.cluster, s.raw_id) = (n.cluster, n.raw_id)
                                               AND s.said->>'started_at' = n.start
                                               AND s.said->>'event' IS NULL OFFSET 0) AS known
      FROM (SELECT DISTINCT cluster, raw_id, start FROM new WHERE event IS NULL) n) runs
