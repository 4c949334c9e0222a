-- $1 to $8: as in sum_usage.sql. $9, $10: the moments at which the period starts and ends.
-- The costliest jobs that completed three times or more under one name and size, counting runs that ended in the
-- period. Each job has a row for its latest completed run, then one for the largest in memory by each
-- way of measuring it.
WITH runs AS NOT MATERIALIZED (
    SELECT *, state = 'completed' AS completed, ARRAY[raw_id, owner, ordinal::text] AS key
    FROM chosen_runs($1, $2, $3, $4, $5, $6, NULL, NULL)
    WHERE booked AND name IS NOT NULL AND "user" IS NOT NULL
      AND ($9::timestamptz IS NULL OR ended_at > $9) AND ($10::timestamptz IS NULL OR ended_at <= $10)
), repeats AS (
    -- Numbers of one width sort as text, so max finds a run's key without sorting them all.
    SELECT cluster, "user", name, partition, nodes, cpus, gpus, count(*) AS runs, sum(charged_us)::float8 AS charged_us,
           max(elapsed_ms) AS longest_ms, max(memory_node_peak_bytes) AS node_peak_bytes,
           bool_or(state = 'timeout' OR NOT latest) AS time_open, -- a requeued job's runs may each do a part
           bool_or(state = 'out_of_memory' OR stated_oom OR coalesce((detail->>'oom_kills')::bigint > 0, false) OR
                   (completed AND NOT memory_stated AND (memory_partial OR memory_bound_bytes IS NULL))) AS memory_open,
           max(started_at::text || key) FILTER (WHERE completed) AS latest,
           max(lpad((memory_bound_bytes::numeric + coalesce((detail->>'swap_peak_bytes')::bigint, 0))::text, 20, '0') || key)
               FILTER (WHERE completed AND NOT memory_stated) AS largest,
           max(lpad(memory_peak_bytes::text, 20, '0') || key) FILTER (WHERE completed AND memory_stated) AS largest_stated
    FROM runs
    GROUP BY 1, 2, 3, 4, 5, 6, 7
    -- State and finding choose among jobs, not runs: a request must fit the runs that they would hide, too.
    HAVING count(*) FILTER (WHERE completed) >= 3
       AND bool_or(passes(NULL, NULL, NULL, NULL, state, findings, NULL, NULL, NULL, NULL, $7, $8))
    ORDER BY charged_us DESC, 1, 2, 3, 4, 5, 6, 7
    LIMIT 20
)
SELECT found.place, runs, longest_ms, node_peak_bytes, time_open, memory_open, r.*
FROM (SELECT *, row_number() OVER (ORDER BY charged_us DESC, cluster, "user", name, partition, nodes, cpus, gpus) AS place
      FROM repeats) found,
     LATERAL (VALUES (1, latest), (2, largest), (3, largest_stated)) wanted (place, key),
     LATERAL (SELECT * FROM visible_runs($1, $2) LEFT JOIN run_nodes USING (cluster, raw_id, owner, ordinal)
              WHERE cluster = found.cluster AND raw_id = key[2] AND owner = key[3] AND ordinal = key[4]::integer
              OFFSET 0) r
ORDER BY found.place, wanted.place
