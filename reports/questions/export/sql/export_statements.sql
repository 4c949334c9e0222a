SELECT json_build_object('type', 'statement', 'data', said, 'only_imported', only_imported)
FROM statement ORDER BY raw_id, cluster, digest
