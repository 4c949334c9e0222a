-- What summaries read of findings and of repeated jobs. The findings' texts are only in run.findings.

-- A row for each finding of a booked run.
CREATE TABLE run_finding (
    started_at  timestamptz NOT NULL,
    ended_at    timestamptz NOT NULL, -- never before the start
    at_stake    bigint NOT NULL,      -- millionths of a charged hour, for the whole run
    day         date NOT NULL,        -- on which the run started
    ordinal     integer NOT NULL,
    overnight   boolean NOT NULL,     -- the run ended on a later day
    finding     text COLLATE "C" NOT NULL,
    finding_ids text COLLATE "C" NOT NULL,
    cluster     text COLLATE "C" NOT NULL,
    raw_id      text COLLATE "C" NOT NULL,
    owner       text COLLATE "C" NOT NULL,
    "user"      text COLLATE "C",
    account     text COLLATE "C",
    partition   text COLLATE "C",
    state       text COLLATE "C"
);
CREATE INDEX ON run_finding (raw_id);
