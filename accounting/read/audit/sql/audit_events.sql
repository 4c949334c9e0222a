-- Every event from a collector. Users write those of self runs, so they prove nothing about a host.
SELECT record AS bytes FROM event JOIN observation o ON o.id = observation_id WHERE owner = ''
