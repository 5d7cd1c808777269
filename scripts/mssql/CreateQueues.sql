INSERT INTO restante_queues (partition_id, name)
SELECT :partition, name FROM (VALUES [[(:names)]]) AS q (name) WHERE name IS NOT NULL;
