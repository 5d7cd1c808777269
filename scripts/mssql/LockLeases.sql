UPDATE restante_deliveries SET stamp = stamp
OUTPUT inserted.id, inserted.partition_id, inserted.seq, inserted.token, inserted.shared
FROM restante_deliveries {by_key_to_lock} WHERE id {in :keys};
