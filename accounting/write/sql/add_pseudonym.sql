-- $1: a user's name. $2: the uid, or NULL. $3: the pseudonym.
INSERT INTO pseudonym (hash, length, is_uid, pseudonym, until)
SELECT encode(sha256(convert_to(name, 'UTF8')), 'hex'), octet_length(name), is_uid, $3, statement_timestamp()
FROM (VALUES ($1::text, false), ($2::text, true)) names (name, is_uid)
WHERE name IS NOT NULL
