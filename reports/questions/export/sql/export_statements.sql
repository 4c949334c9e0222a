SELECT json_build_object('type', 'statement', 'data', said, 'imports', imports)
FROM statement ORDER BY raw_id, cluster, digest
