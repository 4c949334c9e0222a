ALTER TABLE set_aside ADD reading json;
UPDATE set_aside s SET reading = r.reading FROM set_aside_reading r WHERE r.digest = s.digest;
DROP TABLE set_aside_reading;
