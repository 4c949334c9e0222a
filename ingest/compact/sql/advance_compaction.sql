-- $1: the last observation that has been merged; NULL once all have.
UPDATE compaction
SET merged_part = merged_part + ($1::bigint IS NULL)::integer, merged_to = coalesce($1, 0),
    merged_by = CASE WHEN $1 IS NULL THEN pg_current_xact_id()::xid ELSE merged_by END
