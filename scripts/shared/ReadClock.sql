SELECT {now} AS now;
