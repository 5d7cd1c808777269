SELECT {partition_columns}
FROM restante_partitions p
{then_join} restante_fences f ON f.partition_id = p.id
WHERE p.id = :partition;
