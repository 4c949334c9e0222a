-- Filled in next.
SELECT;
