ALTER TABLE unsettled ADD attempts integer NOT NULL DEFAULT 0, ADD retry_at timestamptz NOT NULL DEFAULT '-infinity';
CREATE INDEX ON unsettled (owner, due_at) WHERE attempts = 0 AND due_at < 'infinity';
CREATE INDEX ON unsettled (attempts) WHERE attempts > 0;
