package consumer

import (
	"strconv"
	"strings"

	"streamer/internal/journal"
)

// OffsetsRead returns, by TOPIC/PARTITION, the offsets that a change's batch read.
func OffsetsRead(c *journal.Change) map[string]journal.Span {
	read := map[string]journal.Span{}
	for _, m := range c.Marks {
		part, isOurs := strings.CutPrefix(m.Key, kafkaMarks+c.Source+"/")
		from, fromErr := strconv.ParseInt(m.From, 10, 64)
		if to, err := strconv.ParseInt(m.To, 10, 64); isOurs && fromErr == nil && err == nil && from < to {
			read[part] = journal.Span{First: from, Last: to - 1}
		}
	}
	return read
}
