-- Like find_sched_records_of_user.sql, for nodes' events.
SELECT json_build_object('id', id::text, 'at', at, 'checksum', checksum::text, 'owner', owner,
                         'record', encode(record, 'base64'))
FROM event JOIN observation ON id = observation_id
WHERE position(convert_to($1::text, 'UTF8') IN record) > 0 OR position(convert_to($2::text, 'UTF8') IN record) > 0
   OR owner = $3::text OR (cluster, raw_id) IN (SELECT cluster, raw_id FROM run WHERE "user" = $3)
