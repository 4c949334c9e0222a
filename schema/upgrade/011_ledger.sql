ALTER TABLE ledger ADD gpu_ms bigint;
