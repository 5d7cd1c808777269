SELECT d.id AS entry, d.seq, m.id, m.envelope, m.body, d.reason
FROM restante_deliveries d {by_key_past_callers}
{then_join} restante_messages m {by_key_past_claims} ON m.seq = d.seq
WHERE d.id {in :keys};
