SELECT d.id AS entry, d.seq, m.id, m.envelope, m.body, d.note, d.reason
FROM restante_deliveries d {by_key}
{then_join} restante_messages m {by_key_to_write} ON m.seq = d.seq
WHERE d.id {in :keys};
