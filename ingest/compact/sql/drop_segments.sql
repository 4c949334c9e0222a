-- $1: for each segment, its observation, time and checksum.
DELETE FROM segment WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM segment
            WHERE observation_id = n[i] AND at = timestamptz 'epoch' + (n[i + 1] || ' ms')::interval
              AND checksum = n[i + 2])
    FROM (SELECT $1::bigint[]) numbers (n), generate_series(1, cardinality($1::bigint[]), 3) i))
