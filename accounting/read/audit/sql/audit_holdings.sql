-- What each of the schedulers' finished runs held, and what decides its classes, in the order of their start.
SELECT to_json(held)
FROM (SELECT cluster, job_id, started_at, ended_at, elapsed_ms, hosts, cpus, gpus, gpu_types, account, partition, qos,
             reservation, constraints
      FROM run r
      WHERE booked AND owner = '' AND hosts IS NOT NULL AND ended_at IS NOT NULL
        AND NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (r.cluster, r.raw_id, r.owner))) held
ORDER BY started_at, job_id
