SELECT {partition_columns}
FROM restante_partitions p
JOIN restante_fences f ON f.partition_id = p.id
WHERE p.id = :partition;
