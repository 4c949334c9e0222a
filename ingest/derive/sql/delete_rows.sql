-- Follows "DELETE FROM" a derived table, as t. $1 to $3: job keys.
-- One plan fits all values.
USING unnest($1::text[], $2::text[], $3::text[]) AS k (cluster, raw_id, owner)
WHERE (t.raw_id, t.cluster, t.owner) = (k.raw_id, k.cluster, k.owner)
