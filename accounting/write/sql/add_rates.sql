-- $1 valid from, $2 the file's text, $3 who loads it.
INSERT INTO rate_version (version, valid_from, text, loaded_by)
SELECT coalesce(max(version), 0) + 1, $1::timestamptz, $2::text, $3::text FROM rate_version
RETURNING version
