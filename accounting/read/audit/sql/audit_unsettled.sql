-- How many job keys wait to be derived, and then each key that could not be derived.
SELECT json_build_object('pending', count(*)) FROM unsettled WHERE failure IS NULL
UNION ALL
(SELECT json_build_object('cluster', cluster, 'job_id', raw_id, 'failure', failure) FROM unsettled
 WHERE failure IS NOT NULL ORDER BY cluster, raw_id, owner)
