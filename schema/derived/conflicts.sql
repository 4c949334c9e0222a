-- Whether a row of set_aside is a scheduler's record that conflicts with a stored one. Any other place ends with a line
-- or a byte, or has an owner. A row of a pseudonymised user may have lost its content.
CREATE FUNCTION is_conflict(place text, owner text, content bytea) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT owner IS NULL AND place ~ '^(import \d+|\w+), job [^ :]+$' AND substring(content FOR 1) = '{'
$$;
