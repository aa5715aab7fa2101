package consumer

import (
	"context"
	"fmt"
	"slices"

	"streamer/internal/config"
)

// Seek says how to move a source's positions. One of SkipLost, Like, Offset and To applies, in that order.
type Seek struct {
	// Topic and Partition narrow what is moved; "" and a negative number mean all.
	Topic     string
	Partition int32

	// SkipLost moves only what cannot be read from where it is.
	SkipLost bool
	// Like names another source whose positions to take.
	Like   string
	Offset *int64
	To     config.Start
}

// Seek moves positions, records that in the journal, and describes each move. Running instances follow.
func (k *Kafka) Seek(ctx context.Context, seek Seek) (moves []string, err error) {
	p, err := k.update(ctx, "seek", func(p *placement) error {
		targets, err := p.resolve(ctx, seek.To)
		if err != nil {
			return k.explain(err)
		}
		return p.seek(seek, targets)
	})
	if err != nil {
		return nil, err
	}
	return p.notes, nil
}

func (p *placement) seek(seek Seek, targets offsets) error {
	parts := slices.DeleteFunc(targets.sorted(), func(part partition) bool {
		return seek.Topic != "" && part.topic != seek.Topic || seek.Partition >= 0 && part.number != seek.Partition
	})
	if len(parts) == 0 || seek.Offset != nil && len(parts) > 1 {
		return config.Errorf("that picks %d partitions of source %s; check --topic and --partition (an offset needs exactly one)", len(parts), p.Source.Name)
	}
	if seek.Like != "" && !HasStarted(p.state, seek.Like) {
		return config.Errorf("the lake has no positions of a source named %s", seek.Like)
	}
	for _, part := range parts {
		known := knownIdentity(p.state, p.Source.Name, part.topic)
		replaced := known != "" && differ(known, p.identities[part.topic])
		if _, hasSeveral := targets[partition{part.topic, 1}]; seek.Partition >= 0 && hasSeveral && (known == "" || replaced) {
			return config.Errorf("source %s has no positions in topic %s yet; place the whole topic first, without --partition", p.Source.Name, part.topic)
		}
		if _, done := p.moves[p.topicKey(part.topic)]; replaced && !done {
			p.forget(part.topic)
			p.notes = append(p.notes, fmt.Sprintf("topic %s is a new one; what was unread in the old one is lost", part.topic))
		}
		from, placed := offsetAt(p.state, p.positionKey(part))
		to, err := p.target(seek, part, targets[part])
		if err != nil {
			return err
		}
		if loss, resume := p.loss(part, from); seek.SkipLost && !replaced {
			if to = resume; !placed || loss == "" {
				continue
			}
		}
		p.adopt(part.topic, p.identities[part.topic])
		p.moves[p.positionKey(part)], p.moves[p.cutKey(part)] = position(to), ""
		switch {
		case !placed || replaced:
			p.notes = append(p.notes, fmt.Sprintf("%s starts at %d", part, to))
		case to > from:
			p.notes = append(p.notes, fmt.Sprintf("%s moves from %d to %d, leaving out offsets %d-%d", part, from, to, from, to-1))
		case to < from:
			p.notes = append(p.notes, fmt.Sprintf("%s moves from %d back to %d, and is read again from there", part, from, to))
		}
	}
	return nil
}

func (p *placement) target(seek Seek, part partition, resolved int64) (int64, error) {
	switch {
	case seek.Like != "":
		if theirs := knownIdentity(p.state, seek.Like, part.topic); theirs != "" && differ(theirs, p.identities[part.topic]) {
			return 0, config.Errorf("source %s read an earlier topic named %s, so its positions mean nothing in this one; use --to earliest", seek.Like, part.topic)
		}
		if like, ok := offsetAt(p.state, kafkaMarks+seek.Like+"/"+part.String()); ok {
			return like, nil
		}
	case seek.Offset != nil:
		if *seek.Offset < p.earliest[part] || *seek.Offset > p.end[part] {
			return 0, config.Errorf("%s can be read from offsets %d to %d, not %d", part, p.earliest[part], p.end[part], *seek.Offset)
		}
		return *seek.Offset, nil
	}
	return resolved, nil
}
