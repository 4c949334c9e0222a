-- $1: a partition. Removes the chunks of the observation $2, up to that of the time $3 with the checksum $4.
DELETE FROM chunk
WHERE part = $1::integer AND observation_id = $2::bigint
  AND (at, checksum) <= (timestamptz 'epoch' + ($3 || ' ms')::interval, $4::integer)
