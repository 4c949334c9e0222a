-- $1 to $7: account, unit, amount, first day, the day after the last, reason, author. Gives the grant's number.
INSERT INTO allocation (account, unit, amount_us, from_day, to_day, reason, granted_by)
VALUES ($1, $2, $3, $4, $5, $6, $7)
RETURNING id
