-- $1: the highest version that the caller has already.
SELECT to_json(rate_version) FROM rate_version WHERE version > $1::integer ORDER BY version
