-- $1 the digest that a followed file is known by, $2 how many of its bytes are stored, $3 the number of the next line.
INSERT INTO followed VALUES ($1, $2, $3)
ON CONFLICT (digest) DO UPDATE SET bytes = excluded.bytes, next_line = excluded.next_line
