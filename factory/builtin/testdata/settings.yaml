data:
  connectionSettings:
    - {name: QueueServer, driver: Memory, value: "memory:"}
