-- Followed files are read again from their start, because earlier releases could pass over records in them.
DELETE FROM followed;
ALTER TABLE followed ADD reader text NOT NULL, ADD last_digest text NOT NULL;
