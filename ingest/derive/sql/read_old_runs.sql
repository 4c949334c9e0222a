-- The runs from before an upgrade whose raw ids are from $1 and, unless that is NULL, before $2. The range is given for
-- each table, because the planner does not carry it across the join.
SELECT * FROM jobtally_old.run r
LEFT JOIN (SELECT * FROM jobtally_old.run_nodes WHERE raw_id >= $1 AND ($2::text IS NULL OR raw_id < $2)) n
    USING (raw_id, cluster, owner, ordinal)
WHERE raw_id >= $1 AND ($2 IS NULL OR raw_id < $2)
ORDER BY raw_id, cluster, owner, ordinal
