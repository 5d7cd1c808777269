-- +goose NO TRANSACTION
-- +goose Up
-- Names are bytes. Times are microseconds since 1970, and an expiry of 0 is never.
-- DDL commits by itself, so each step can be repeated.

CREATE TABLE IF NOT EXISTS restante_schema (
  version     INT PRIMARY KEY,
  oldest_code INT NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS restante_partitions (
  id                    BIGINT AUTO_INCREMENT PRIMARY KEY,
  broker                VARBINARY(512) NOT NULL,
  identifier            VARBINARY(512) NOT NULL,
  subscriptions_version BIGINT NOT NULL DEFAULT 1,
  lock_owner            VARBINARY(512) NOT NULL DEFAULT '',
  lock_until            BIGINT NOT NULL DEFAULT 0,
  lock_stamp            BIGINT NOT NULL DEFAULT 0,
  UNIQUE (broker, identifier)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS restante_fences (
  partition_id BIGINT PRIMARY KEY,
  token        BIGINT NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS restante_queues (
  id           BIGINT AUTO_INCREMENT PRIMARY KEY,
  partition_id BIGINT NOT NULL,
  name         VARBINARY(512) NOT NULL,
  max_attempts INT NOT NULL DEFAULT 0,
  backoff      BIGINT NOT NULL DEFAULT 0,
  max_backoff  BIGINT NOT NULL DEFAULT 0,
  bury_expired TINYINT NOT NULL DEFAULT 0,
  strict_order TINYINT NOT NULL DEFAULT 0,
  expired      BIGINT NOT NULL DEFAULT 0,
  UNIQUE (partition_id, name)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS restante_subscriptions (
  queue_id BIGINT NOT NULL,
  pattern  VARBINARY(512) NOT NULL,
  PRIMARY KEY (queue_id, pattern)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS restante_messages (
  seq          BIGINT AUTO_INCREMENT PRIMARY KEY,
  partition_id BIGINT NOT NULL,
  id           VARBINARY(512) NOT NULL,
  digest       BINARY(16) NOT NULL,
  refs         INT NOT NULL,
  envelope     MEDIUMBLOB NOT NULL,
  body         LONGBLOB NOT NULL,
  UNIQUE KEY restante_messages_id (partition_id, id)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS restante_deliveries (
  id           BIGINT AUTO_INCREMENT PRIMARY KEY,
  partition_id BIGINT NOT NULL,
  queue_id     BIGINT NOT NULL,
  seq          BIGINT NOT NULL,
  lane         TINYINT NOT NULL DEFAULT 0,
  place        BIGINT NOT NULL,
  priority     TINYINT NOT NULL,
  attempts     BIGINT NOT NULL DEFAULT 0,
  token        BIGINT NOT NULL DEFAULT 0,
  expires      BIGINT NOT NULL DEFAULT 0,
  size         INT NOT NULL,
  shared       TINYINT NOT NULL,
  note         VARBINARY(256) NOT NULL DEFAULT '',
  reason       VARBINARY(4096) NOT NULL DEFAULT '',
  KEY restante_deliveries_lane (partition_id, queue_id, lane, place),
  KEY restante_deliveries_expiry (partition_id, expires)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS restante_remembered (
  partition_id BIGINT NOT NULL,
  id           VARBINARY(512) NOT NULL,
  digest       BINARY(16) NOT NULL,
  expires      BIGINT NOT NULL,
  PRIMARY KEY (partition_id, id),
  KEY restante_remembered_expiry (partition_id, expires)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS restante_records (
  seq          BIGINT AUTO_INCREMENT PRIMARY KEY,
  partition_id BIGINT NOT NULL,
  collection   VARBINARY(512) NOT NULL,
  id           VARBINARY(512) NOT NULL,
  topic        VARBINARY(512) NOT NULL,
  expires      BIGINT NOT NULL,
  size         INT NOT NULL,
  envelope     MEDIUMBLOB NOT NULL,
  body         LONGBLOB NOT NULL,
  UNIQUE KEY restante_records_id (partition_id, collection, id),
  KEY restante_records_age (partition_id, collection, seq),
  KEY restante_records_topic (partition_id, collection, topic, seq),
  KEY restante_records_expiry (partition_id, expires)
) ENGINE = InnoDB;

INSERT IGNORE INTO restante_schema (version, oldest_code) VALUES (1, 1);
