-- MySQL assigns from left to right, so the place comes before the sequence.
UPDATE restante_deliveries {mysql FORCE INDEX (PRIMARY)}
SET lane = 7, place = {ready_place}, seq = seq * shared, token = 0, expires = id
{mssql FROM restante_deliveries WITH (FORCESEEK, ROWLOCK)} WHERE id {in :keys};
