-- $1 the source's name, $2 the end of the window just stored, $3 whether that was the present.
-- slurmdbd hears of jobs late, above all just after an outage. So the watermark moves to a recent window's end
-- only once that window has been asked for again and again for ten minutes.
UPDATE source
SET watermark = greatest(watermark, CASE WHEN NOT $3::boolean THEN $2::timestamptz - interval '10 minutes'
                                         WHEN $2 - next_mark >= interval '10 minutes'
                                         THEN next_mark - interval '1 minute' END),
    next_mark = CASE WHEN NOT $3 THEN NULL WHEN $2 - next_mark < interval '10 minutes' THEN next_mark ELSE $2 END
WHERE name = $1
