-- $1 the source's name, $2 the least time between calls, in ms, $3 where a new source starts,
-- $4 whether an old one goes back there too.
-- Returns the watermark if it is this caller's turn. However many ingest processes ask, one gets it.
INSERT INTO source (name, called_at, watermark) VALUES ($1, now(), $3::timestamptz)
ON CONFLICT (name) DO UPDATE
    SET called_at = now(), watermark = least(source.watermark, CASE WHEN $4::boolean THEN excluded.watermark END)
    WHERE source.called_at NOT BETWEEN now() - $2::bigint * interval '1 ms' AND now() + interval '1 minute'
RETURNING to_json(watermark)
