UPDATE restante_deliveries SET stamp = stamp
OUTPUT {locked_entry}
FROM restante_deliveries {by_key_to_lock} WHERE id {in :keys};
