-- Writers of runs wait from here on, and are refused afterwards if they are of an earlier release.
SELECT pg_advisory_xact_lock(1785684596, 100 + shard) FROM generate_series(0, 3) shard;
