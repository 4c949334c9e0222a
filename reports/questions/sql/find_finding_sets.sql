-- $1: a finding. The values of job.finding_ids that have it, as an array; no row if there are none.
-- Each step goes through the index to the next value, since DISTINCT would read all of it.
WITH RECURSIVE sets AS (
    SELECT min(finding_ids) AS ids FROM job
    UNION ALL
    SELECT (SELECT min(finding_ids) FROM job WHERE finding_ids > ids) FROM sets WHERE ids IS NOT NULL
)
SELECT json_agg(ids) FROM sets WHERE has_finding(ids, $1) HAVING count(*) > 0
