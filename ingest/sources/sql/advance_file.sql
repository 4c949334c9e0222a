-- $1 the digest that a followed file is known by, $2 how many of its bytes are stored, $3 the number of the next line,
-- $4 its reader, $5 the digest of the last bytes that are stored.
INSERT INTO followed VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (digest) DO UPDATE
SET bytes = excluded.bytes, next_line = excluded.next_line, reader = excluded.reader, last_digest = excluded.last_digest
