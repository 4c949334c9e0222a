-- The tokens and sessions with which callers prove who they are.

CREATE TABLE token (
    hash       bytea PRIMARY KEY, -- SHA-256; the token itself is never stored
    name       text NOT NULL,
    scope      text NOT NULL CHECK (scope IN ('admin', 'portal', 'user', 'account')),
    subject    text CHECK ((subject IS NULL) = (scope IN ('admin', 'portal'))),
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz,
    expires_at timestamptz -- NULL for never
);
CREATE UNIQUE INDEX ON token (name) WHERE revoked_at IS NULL;

CREATE FUNCTION valid_tokens() RETURNS SETOF token LANGUAGE sql STABLE AS $$
    SELECT * FROM jobtally.token WHERE revoked_at IS NULL AND coalesce(expires_at, 'infinity') > now()
$$;

-- A browser session, or a link that opens one once. This is the only table that the server may write.
CREATE TABLE sign_in (
    hash       bytea PRIMARY KEY, -- SHA-256; the secret itself is never stored
    is_link    boolean NOT NULL,
    scope      text NOT NULL CHECK (scope IN ('admin', 'person', 'user', 'account')),
    subject    text NOT NULL, -- for an admin, only a name to go by
    token      bytea REFERENCES token, -- that it was opened with, and ends with
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON sign_in (expires_at);

CREATE FUNCTION is_live(s sign_in) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT s.expires_at > now()
       AND (s.token IS NULL OR EXISTS (SELECT FROM jobtally.valid_tokens() WHERE hash = s.token))
$$;
