-- The index on seq leaves out the deliveries whose key is their sequence.
SELECT id FROM restante_deliveries NOT INDEXED WHERE id {in :seqs} AND id = +seq;

SELECT id FROM restante_deliveries {by_index restante_deliveries_seq} WHERE seq {in :seqs} AND id <> seq;
