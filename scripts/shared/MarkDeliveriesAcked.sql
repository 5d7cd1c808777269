-- An expiry long past makes the sweep delete them. Each has its own, so that a sweep can go on from one.
UPDATE restante_deliveries {mysql FORCE INDEX (PRIMARY)} SET lane = 6, place = seq, token = 0, expires = id
{mssql FROM restante_deliveries WITH (FORCESEEK, ROWLOCK)} WHERE id {in :keys};
