SELECT json_build_object('owner', owner, 'record', encode(record, 'base64'))
FROM observation o, LATERAL (SELECT * FROM node_record WHERE observation_id = o.id OFFSET 0) records
ORDER BY cluster, raw_id, owner, host, token, at, checksum
