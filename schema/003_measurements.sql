-- What only a collector can tell of a run, and no query reads (common/model/detail.h). NULL if none saw it.
ALTER TABLE run ADD COLUMN detail jsonb;
