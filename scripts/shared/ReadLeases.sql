SELECT id, partition_id, seq, token, shared FROM restante_deliveries {by_key_past_callers} WHERE id {in :keys};
