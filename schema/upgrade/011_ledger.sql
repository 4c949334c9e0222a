-- The ledger gains GPU time. Entries never change, so that of the runs so far is posted in entries of its own.
ALTER TABLE ledger ADD gpu_ms bigint;
ALTER TABLE ledger ALTER gpu_ms SET DEFAULT 0;

INSERT INTO ledger (kind, cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day,
                    rate_version, charged_us, gpu_ms)
SELECT 'usage', cluster, raw_id, owner, started_at, submitted_at, r."user", r.account, r.partition, class, day,
       rate_version, 0, d.gpu_ms
FROM run_day d JOIN run r USING (cluster, raw_id, owner, ordinal)
WHERE r.booked AND d.gpu_ms <> 0
ORDER BY day, cluster, raw_id, owner, ordinal, part;

CREATE TABLE gpu_backfill (
    id          integer PRIMARY KEY DEFAULT 1 CHECK (id = 1),
    finished_at timestamptz NOT NULL DEFAULT statement_timestamp()
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON gpu_backfill EXECUTE FUNCTION refuse_change();
INSERT INTO gpu_backfill SELECT WHERE EXISTS (SELECT FROM ledger WHERE gpu_ms IS NULL);

ALTER INDEX ledger_account_day_idx RENAME TO reader_ledger_by_account;
ALTER INDEX ledger_account_day_idx1 RENAME TO ledger_refunds;
CREATE INDEX ON allocation (account);
