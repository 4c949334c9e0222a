-- Removes the records that came only in imports that are undone, and what these set aside for a conflict. Queues the
-- records' keys, and gives their number.
WITH listed AS (
    SELECT raw_id, cluster, digest
    FROM import i JOIN import_batch b ON b.import = i.id, unnest(raw_ids, digests) AS brought (raw_id, digest)
    WHERE EXISTS (SELECT FROM import WHERE undone)
    GROUP BY 1, 2, 3 HAVING bool_and(undone)
), removed AS (
    DELETE FROM statement s USING listed l
    WHERE (s.raw_id, s.cluster, s.digest) = (l.raw_id, l.cluster, l.digest) AND only_imported
    RETURNING s.cluster, s.raw_id
), queued AS (
    INSERT INTO unsettled (cluster, raw_id, owner, due_at) SELECT DISTINCT cluster, raw_id, '', now() FROM removed
    ORDER BY 1, 2
    ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET due_at = least(unsettled.due_at, excluded.due_at)
), conflicts AS (
    DELETE FROM set_aside
    WHERE is_conflict(place, owner, content) AND split_part(place, ',', 1) IN (SELECT 'import ' || id FROM import WHERE undone)
)
SELECT count(*) FROM removed
