SELECT 'implicit_transactions' AS name, CASE WHEN @@OPTIONS & 2 = 0 THEN 'off' ELSE 'on' END AS value;
