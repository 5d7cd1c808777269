UPDATE restante_messages {by_index_to_write restante_messages_id} SET partition_id = :target {seeking restante_messages} WHERE partition_id = :source;
UPDATE restante_records {by_index_to_write restante_records_id} SET partition_id = :target {seeking restante_records} WHERE partition_id = :source;
UPDATE restante_remembered {by_key_to_write} SET partition_id = :target {seeking restante_remembered} WHERE partition_id = :source;
