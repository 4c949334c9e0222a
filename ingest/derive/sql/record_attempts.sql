-- $1: locked rows of the queue, whose samples are about to be read. A job that is set aside with the reason $2 goes on
-- from the attempt $3, so that each of its new records does not cost more crashes.
-- One plan fits all values.
UPDATE unsettled u
SET attempts = coalesce((SELECT $3::integer FROM run r
                         WHERE (r.raw_id, r.cluster, r.owner, r.set_aside) = (u.raw_id, u.cluster, u.owner, $2) LIMIT 1), 1)
WHERE ctid = ANY ($1::tid[])
