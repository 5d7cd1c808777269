INSERT INTO restante_queues (partition_id, name) VALUES [[(:partition, :names)]];
