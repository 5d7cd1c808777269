SELECT Namespace AS name, COUNT(*) AS row_count FROM Messaging_Message GROUP BY Namespace ORDER BY Namespace {limit :limit};
