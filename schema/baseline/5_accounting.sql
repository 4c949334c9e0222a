-- The ledger, grants and the tree of accounts. Rows are only added, so that an account's statement can be made as of
-- any moment.

-- When a charge changes, the difference is added. An entry names its run by the run's start and submit time, so it
-- outlives any change to the table run.
CREATE TABLE ledger (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    posted_at    timestamptz NOT NULL DEFAULT statement_timestamp(), -- not now(), which is before any wait for a lock
    kind         text NOT NULL, -- 'usage' or 'refund'
    cluster      text COLLATE "C" NOT NULL,
    raw_id       text COLLATE "C" NOT NULL,
    owner        text COLLATE "C" NOT NULL,
    started_at   timestamptz NOT NULL,
    submitted_at timestamptz,
    "user"       text COLLATE "C",
    account      text COLLATE "C",
    partition    text COLLATE "C",
    class        text COLLATE "C" NOT NULL,
    day          date NOT NULL,
    rate_version integer NOT NULL,
    charged_us   bigint NOT NULL, -- negative for a refund, and positive for an entry that takes one back
    reason       text,
    author       text,
    CHECK (kind <> 'refund' OR (charged_us <> 0 AND reason IS NOT NULL AND author IS NOT NULL))
);
CREATE INDEX ON ledger (raw_id, cluster, owner);
CREATE INDEX ON ledger (account, day);
-- A balance takes usage from the rollups, and only refunds from the ledger.
CREATE INDEX ON ledger (account, day) WHERE kind <> 'usage';

-- Admins can write to the ledger only through this view. It has no posted_at, so a refund cannot be back-dated.
CREATE VIEW refund AS
SELECT kind, cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day, rate_version,
       charged_us, reason, author
FROM ledger WHERE kind = 'refund'
WITH CHECK OPTION;

-- Grants.
CREATE TABLE allocation (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account    text COLLATE "C" NOT NULL,
    unit       text NOT NULL CHECK (unit IN ('charged_hours', 'gpu_hours')),
    amount_us  bigint NOT NULL CHECK (amount_us > 0), -- millionths of a charged core-second or of a GPU-second
    from_day   date NOT NULL,
    to_day     date NOT NULL CHECK (to_day > from_day), -- exclusive
    reason     text,
    granted_at timestamptz NOT NULL DEFAULT now(),
    granted_by text NOT NULL
);

CREATE TABLE revocation (
    id         bigint PRIMARY KEY REFERENCES allocation,
    reason     text NOT NULL,
    revoked_at timestamptz NOT NULL DEFAULT now(),
    revoked_by text NOT NULL
);

-- `name` becomes, or ceases to be, the account's parent, member or coordinator.
CREATE TABLE account_change (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account    text COLLATE "C" NOT NULL,
    role       text NOT NULL CHECK (role IN ('parent', 'member', 'coordinator')),
    name       text COLLATE "C" NOT NULL,
    holds      boolean NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    changed_by text NOT NULL
);
CREATE INDEX ON account_change (account, role);
CREATE INDEX ON account_change (name, role);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON allocation EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON revocation EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON account_change EXECUTE FUNCTION refuse_change();

-- The grants that were made and not revoked by a moment. In these three functions, a NULL moment means now.
CREATE FUNCTION valid_grants(as_of timestamptz) RETURNS SETOF allocation LANGUAGE sql STABLE AS $$
    SELECT * FROM jobtally.allocation a
    WHERE granted_at <= coalesce(as_of, 'infinity')
      AND NOT EXISTS (SELECT FROM jobtally.revocation r WHERE r.id = a.id AND revoked_at <= coalesce(as_of, 'infinity'))
$$;

-- The parents, members and coordinators that accounts had at a moment.
CREATE FUNCTION account_links(as_of timestamptz) RETURNS SETOF account_change LANGUAGE sql STABLE AS $$
    SELECT * FROM (SELECT DISTINCT ON (account, role, CASE WHEN role <> 'parent' THEN name END) *
                   FROM jobtally.account_change WHERE changed_at <= coalesce(as_of, 'infinity')
                   ORDER BY account, role, CASE WHEN role <> 'parent' THEN name END, id DESC) latest
    WHERE holds
$$;

-- Each account that has a parent, with each of its ancestors. An account in a loop is its own ancestor.
CREATE FUNCTION ancestry(as_of timestamptz) RETURNS TABLE (account text, ancestor text) LANGUAGE sql STABLE AS $$
    WITH RECURSIVE parents AS (
        SELECT account, name FROM jobtally.account_links(as_of) WHERE role = 'parent'
    ), line AS (
        SELECT * FROM parents UNION SELECT l.account, p.name FROM line l JOIN parents p ON p.account = l.name
    )
    SELECT * FROM line
$$;
