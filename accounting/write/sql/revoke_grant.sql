-- $1 to $3: the grant's number, reason, author. No row if there is no such grant, or it is revoked already.
INSERT INTO revocation (id, reason, revoked_by)
SELECT id, $2, $3 FROM allocation WHERE id = $1
ON CONFLICT DO NOTHING
RETURNING id
