-- How many job keys wait their turn, and then each that has failed.
SELECT json_build_object('pending', count(*)) FROM unsettled WHERE failure IS NULL
UNION ALL
(SELECT json_build_object('cluster', cluster, 'job_id', raw_id, 'failure', failure) FROM unsettled
 WHERE failure IS NOT NULL ORDER BY cluster, raw_id, owner)
