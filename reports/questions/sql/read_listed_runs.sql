-- $1, $2: the viewer. $3: the keys of a page's jobs, as JSON. Their runs and their ends while pending, each with its
-- job's place on the page.
SELECT place, r.*, json '[]' AS by_node
FROM ROWS FROM (json_to_recordset($3) AS (raw_id text, cluster text, owner text, job_since timestamptz))
         WITH ORDINALITY AS listed (raw_id, cluster, owner, job_since, place)
     JOIN visible_runs_and_unstarted($1, $2) r USING (raw_id, cluster, owner, job_since)
ORDER BY place, ordinal
