-- Grants, account trees and refunds. All of it is history, so that a statement can be made as of any moment.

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

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON allocation EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON revocation EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON account_change EXECUTE FUNCTION refuse_change();

-- In these three, a NULL moment means now.
CREATE FUNCTION valid_grants(as_of timestamptz) RETURNS SETOF allocation LANGUAGE sql STABLE AS $$
    SELECT * FROM jobtally.allocation a
    WHERE granted_at <= coalesce(as_of, 'infinity')
      AND NOT EXISTS (SELECT FROM jobtally.revocation r WHERE r.id = a.id AND revoked_at <= coalesce(as_of, 'infinity'))
$$;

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

ALTER TABLE run ADD walltime_ms bigint; -- PBS's own measure, which the rates may charge by

-- A refund is negative, and an entry that takes one back is positive.
ALTER TABLE ledger ADD reason text, ADD author text,
    ADD CHECK (kind <> 'refund' OR (charged_us <> 0 AND reason IS NOT NULL AND author IS NOT NULL));
CREATE INDEX ON ledger (account, day);

-- An admin's only way into the ledger. It has no posted_at, so a refund cannot be back-dated.
CREATE VIEW refund AS
SELECT kind, cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day, rate_version,
       charged_us, reason, author
FROM ledger WHERE kind = 'refund'
WITH CHECK OPTION;
