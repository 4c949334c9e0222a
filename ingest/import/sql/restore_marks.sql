-- $1: the first restored ledger entry. Settling posts any difference between the entries and what facts and rates
-- give, so a file cannot make the ledger say something else than they do.
INSERT INTO unsettled SELECT DISTINCT cluster, raw_id, owner, now() FROM ledger WHERE id >= $1::bigint ORDER BY 1, 2, 3
ON CONFLICT DO NOTHING
