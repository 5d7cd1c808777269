package storage

import (
	"context"
	"maps"
	"slices"

	"github.com/restante-mq/restante/internal/selector"
)

// MaxSelector is the most bytes in the selector of a subscription.
const MaxSelector = selector.MaxSize

// parseSelector returns nil for a blank text.
func parseSelector(text string) (*selector.Selector, error) {
	if err := checkSize("selector bytes", len(text), MaxSelector); err != nil {
		return nil, err
	}
	parsed, err := selector.Parse(text)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return parsed, nil
}

// parseSelectors returns a queue's selectors by pattern, without the blank ones.
func parseSelectors(queue Queue) (map[string]*selector.Selector, error) {
	selectors, patterns := map[string]*selector.Selector{}, slices.Sorted(slices.Values(queue.Patterns))
	for _, pattern := range slices.Sorted(maps.Keys(queue.Selectors)) {
		if _, found := slices.BinarySearch(patterns, pattern); !found {
			return nil, invalid("queue %q has a selector for %.80q, which is not one of its patterns", queue.Name, pattern)
		}
		parsed, err := parseSelector(queue.Selectors[pattern])
		if err != nil {
			return nil, err
		}
		if parsed != nil {
			selectors[pattern] = parsed
		}
	}
	return selectors, nil
}

// changedSelectors returns the wanted patterns that a stored queue has with another selector.
func changedSelectors(wanted, stored Queue) (patterns []string) {
	for _, pattern := range wanted.Patterns {
		if _, found := slices.BinarySearch(stored.Patterns, pattern); found && wanted.Selectors[pattern] != stored.Selectors[pattern] {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// supersede comes before a change of a pattern's selector. It ends the pattern's
// maintenance in every process, which would otherwise put the old selector back.
func (s *Store) supersede(ctx context.Context, queue, pattern, newSelector string) error {
	if err := s.recordRemoval(ctx, removal{queue: queue, pattern: pattern}); err != nil {
		return err
	}
	for _, m := range s.maintained.of(queue) {
		if m.queue.Selectors[pattern] != newSelector {
			m.dropPattern(pattern)
		}
	}
	return nil
}
