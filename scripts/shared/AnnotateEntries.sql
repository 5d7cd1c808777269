UPDATE restante_deliveries {by_key_to_write} SET note = :note WHERE id {in :keys};
