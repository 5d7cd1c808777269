package storage

// Buffered returns the number of messages that have been prefetched.
func (c *Consumer) Buffered() int {
	c.buffer.mu.Lock()
	defer c.buffer.mu.Unlock()
	return len(c.buffer.deliveries)
}
