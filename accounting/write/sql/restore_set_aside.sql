-- $1: a line's data, with all of its content. The digest is that of add_set_aside.sql.
INSERT INTO set_aside (digest, place, owner, reason, content, stored_at)
SELECT sha256(convert_to(coalesce(owner, '') || ':' || content, 'UTF8')), place, owner, reason,
       decode(content, 'base64'), stored_at
FROM json_to_record($1::json) AS r (place text, owner text, reason text, content text, stored_at timestamptz)
ON CONFLICT DO NOTHING
