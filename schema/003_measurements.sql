-- More of what was measured, for each run.
ALTER TABLE run ADD COLUMN cpu_system_us bigint;
