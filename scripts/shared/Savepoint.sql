SAVEPOINT restante;
