-- $1 the source's name, $2 the end of the window just stored, $3 whether that was the present.
--
-- slurmdbd hears of jobs late, above all after an outage. So each window overlaps the last by ten minutes, and once
-- an hour the watermark goes back: by six hours, to the review before the last (which spans any outage once more),
-- and to the last news of a run that is still open, if that is under a week old.
UPDATE source
SET watermark = CASE WHEN NOT due THEN greatest(watermark, $2::timestamptz - interval '10 minutes')
                     ELSE least($2 - interval '6 hours', review_from,
                                (SELECT min(started_at + elapsed_ms * interval '1 ms') FROM run
                                 WHERE ended_at IS NULL AND run.source = 'sacct' AND state = 'running'
                                   AND started_at + elapsed_ms * interval '1 ms' > $2 - interval '7 days')) END,
    review_from = CASE WHEN due THEN reviewed_at ELSE review_from END,
    reviewed_at = CASE WHEN due THEN $2 ELSE reviewed_at END
FROM (SELECT $3::boolean AND $2::timestamptz - reviewed_at >= interval '1 hour' AS due FROM source WHERE name = $1) review
WHERE name = $1
