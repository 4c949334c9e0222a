-- The records that are stored already count as brought by no import. A constant default rewrites no rows.
ALTER TABLE statement ADD only_imported boolean NOT NULL DEFAULT false;

CREATE TABLE import (
    id      integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    file    text NOT NULL,
    posted  timestamptz NOT NULL DEFAULT now(),
    author  text NOT NULL,
    undone  boolean NOT NULL DEFAULT false
);
CREATE TRIGGER append_only BEFORE UPDATE OF id, file, posted, author OR DELETE OR TRUNCATE ON import
EXECUTE FUNCTION refuse_change();

CREATE TABLE import_batch (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    import  integer NOT NULL,
    cluster text COLLATE "C" NOT NULL,
    records integer NOT NULL,
    raw_ids text[] COLLATE "C" NOT NULL,
    digests bigint[] NOT NULL
);
CREATE TRIGGER append_only BEFORE UPDATE OF id, import, cluster, records, raw_ids OR DELETE OR TRUNCATE
ON import_batch EXECUTE FUNCTION refuse_change();
