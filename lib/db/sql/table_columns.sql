-- $1: a table. Its columns, with their names quoted for SQL.
SELECT json_build_object('name', attname, 'quoted', quote_ident(attname), 'type', atttypid::bigint)
FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
