-- Grants and the tree of accounts, as they stood at a moment.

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
