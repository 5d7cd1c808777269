SELECT 'autocommit' AS name, CAST(@@autocommit + 0 AS CHAR) AS value;
