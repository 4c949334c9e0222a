-- $1: the first restored ledger entry. Queues the restored entries' job keys. Deriving them posts any difference from
-- what facts and rates give, so a file cannot make the ledger disagree with those.
INSERT INTO unsettled SELECT DISTINCT cluster, raw_id, owner, now() FROM ledger WHERE id >= $1::bigint ORDER BY 1, 2, 3
ON CONFLICT DO NOTHING
